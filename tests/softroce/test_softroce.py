"""The agent, without privileges, on a real kernel's soft-RoCE devices under real loss."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

TOOLS = Path(os.environ["SOFTROCE_TOOLS"])
LIBRARIES = [TOOLS / "usr/lib/x86_64-linux-gnu", TOOLS / "lib/x86_64-linux-gnu"]
ENVIRONMENT = os.environ | {
    "LD_LIBRARY_PATH": ":".join(map(str, LIBRARIES)),
    "QEMU_MODULE_DIR": str(LIBRARIES[0] / "qemu"),
}
MODULES = ["crc32_generic", "rdma_rxe", "rdma_ucm", "veth", "sch_netem", "tcp_diag", "e1000e"]
# A network card in a PCIe slot, joined to nothing, gives ethtool and PCIe something to read.
DEVICES = "-device pcie-root-port,id=bay,chassis=1 -device e1000e,bus=bay,romfile="


def output(*command, **options):
    return subprocess.check_output(command, text=True, env=ENVIRONMENT, **options)


def put(root, source, place):
    target = root / place.lstrip("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def put_program(root, program, place):
    put(root, program, place)
    for library in re.findall(r"(/\S+) \(0x", output("ldd", program)):
        put(root, library, library.removeprefix(str(TOOLS)))


def build_guest(root):
    """Fill the guest's file system, and return its kernel."""
    kernel = next(TOOLS.glob("boot/vmlinuz-*"))
    version = kernel.name.removeprefix("vmlinuz-")
    for folder in ("proc", "sys", "dev", "tmp", "modules", "etc/libibverbs.d"):
        (root / folder).mkdir(parents=True)
    root.chmod(0o755)
    (root / "tmp").chmod(0o1777)
    (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\nuser:x:1000:\n")
    (root / "etc/libibverbs.d/rxe.driver").write_text("driver rxe\n")
    put(root, Path(__file__).with_name("init"), "init")
    put(root, next(TOOLS.glob("**/bin/busybox")), "bin/busybox")
    ours = [Path(os.environ["NODESLEUTH_BIN"], name) for name in ("nodesleuth", "nodesleuth-agent")]
    for program in ours:
        put_program(root, program, f"bin/{program.name}")
    for program in [*map(shutil.which, ("ip", "tc", "rdma")), TOOLS / "usr/bin/ibv_rc_pingpong"]:
        put_program(root, program, f"tools/{Path(program).name}")
    provider = next(LIBRARIES[0].glob("libibverbs/librxe-*.so"))
    put_program(root, provider, str(provider).removeprefix(str(TOOLS)))

    output("depmod", "-b", TOOLS, version)
    needed = output("modprobe", "-d", TOOLS, "-S", version, "--show-depends", "-a", *MODULES)
    modules = list(dict.fromkeys(map(Path, re.findall(r"^insmod (\S+)", needed, re.M))))
    for module in modules:
        put(root, module, f"modules/{module.name}")
    (root / "modules/order").write_text("".join(f"{module.name}\n" for module in modules))
    return kernel


def boot():
    """Return what the guest printed, by section."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "root")
        root.mkdir()
        kernel = build_guest(root)
        output("sh", "-c", "find . | cpio --quiet -o -H newc >../initrd", cwd=root)
        firmware = [f"-L {TOOLS}/usr/share/{name}" for name in ("qemu", "seabios")]
        options = "-M q35 -accel tcg -cpu max -m 768 -nic none -vga none -nographic -no-reboot"
        printed = output(
            TOOLS / "usr/bin/qemu-system-x86_64",
            *" ".join([options, DEVICES, *firmware]).split(),
            *("-kernel", kernel, "-initrd", f"{folder}/initrd"),
            *("-append", "console=ttyS0 quiet loglevel=1 panic=-1"),
            stdin=subprocess.DEVNULL,
            timeout=900,
        )
    parts = re.split(r"^== (.+)\n", printed, flags=re.M)
    assert "end" in parts, printed
    return dict(zip(parts[1::2], parts[2::2], strict=True))


class SoftRoce(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.printed = boot()

    def metric(self, stage, *words):
        lines = self.printed[f"{stage} metrics"].splitlines()
        lines = [line for line in lines if line[0] != "#" and all(w in line for w in words)]
        self.assertEqual(len(lines), 1, f"{words} in {self.printed[f'{stage} metrics']}")
        return float(lines[0].split()[-1])

    def test_loss_shows_in_metrics_and_at_the_collector(self):
        for stage in ("clean", "lossy"):
            retries = self.metric(stage, '"rxe0"', "completer_retry_err")
            self.assertEqual(retries, int(self.printed[f"{stage} kernel"]))
        self.assertGreater(retries, self.metric("clean", '"rxe0"', "completer_retry_err"))
        self.assertNotIn("had to retry", self.printed["clean node"])
        self.assertRegex(self.printed["lossy node"], r"on rxe0/1 rose by \d+ .*had to retry")
        print(f"\n{retries:.0f} retries at 5% loss")

    def test_retries_alone_accuse_no_one(self):
        self.assertNotRegex(self.printed["lossy node"], r'"verdict": "(bad|suspect)"')
        self.assertIn("ok: no problem found", self.printed["check"])

    def test_a_port_that_goes_down_shows(self):
        self.assertEqual(self.metric("lossy", "rdma_port_state", '"rxe0"'), 4)
        self.assertEqual(self.metric("down", "rdma_port_state", '"rxe0"'), 1)

    def test_gids_pcie_and_ethtool_are_read_without_privileges(self):
        self.assertEqual(self.metric("clean", "gid_info", "192.0.2.1", 'interface="v0"'), 1)
        self.assertEqual(self.metric("clean", "pcie_lanes", '"eth0"'), 1)
        self.assertEqual(self.metric("clean", "ethtool_events", "rx_no_buffer_count"), 0)
        self.assertNotRegex(self.printed["lossy metrics"], 'state="(failed|hung)"')
