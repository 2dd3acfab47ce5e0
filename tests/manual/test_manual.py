import os
import re
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import reference
import samples
from machine import machine

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]
BIN = Path(os.environ["NODESLEUTH_BIN"])
PAGES = [
    SOURCE / "README.md",
    *sorted(SOURCE.glob("docs/**/*.md")),
    *SOURCE.glob("dashboards/*.md"),
]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# Lines that need more than this stage offers, and what runs them. Here they are only looked up.
RUN_ELSEWHERE = {
    r"cargo |deploy/package|tests/|\.ci/": ".ci/run, and tests/packages",
    r"nodesleuth store (move|restore)": "collector/tests/serve/store.rs",
    r"nodesleuth hunt (?!.*--run)": "tests/probes",
}


def blocks(*languages):
    for page in PAGES:
        for language, text in BLOCK.findall(page.read_text()):
            if language in languages:
                yield page.relative_to(SOURCE), language, text


def examples():
    """Each block of commands, as its page and its lines."""
    for page, language, text in blocks("sh", "console"):
        lines = text.replace("\\\n", "").splitlines()
        if language == "console":
            lines = [line[2:] for line in lines if line.startswith("$ ")]
        yield page, lines


def runs_elsewhere(line):
    return any(re.match(pattern, line) for pattern in RUN_ELSEWHERE)


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    heads = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", head.lower()).replace(" ", "-") for head in heads}


class Commands(unittest.TestCase):
    def test_every_example_runs(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="manual-")))
        shared = folder / "shared"
        package = [SOURCE / "deploy/package", "--binaries", BIN, "--out", shared]
        subprocess.run(package, check=True, stdout=subprocess.DEVNULL)
        (shared / "history").write_text(samples.sacct())
        (shared / "events").write_text(samples.format_node_events())
        for script in ("stage.sh", "services.sh"):
            shutil.copy(HERE / script, shared)
        with machine(folder, "head") as head:
            head("bash stage.sh")
            for page, lines in examples():
                script = "\n".join(line for line in lines if not runs_elsewhere(line))
                with self.subTest(page=str(page), first=lines[0]):
                    head(f"source services.sh\n{script}\nsystemctl stop nodesleuth-agent")

            for page, _, text in blocks("toml"):
                if "[[" not in text:
                    (shared / "shown.toml").write_text(text)
                    with self.subTest(page=str(page), config=text):
                        head("""nodesleuth --config shown.toml explain slurm-4410.out ||
                            nodesleuth-agent --config shown.toml --once""")

    def test_every_other_command_and_option_exists(self):
        shown = [line for _, lines in examples() for line in lines if runs_elsewhere(line)]
        for page in PAGES:
            shown += re.findall(r"`([^`]+)`", prose(page).replace("\n", " "))
        ours = {line for line in shown if re.match(r"nodesleuth(-agent)? ", line)}
        self.assertGreater(len(ours), 20)
        for line in ours:
            with self.subTest(line):
                program, *words = shlex.split(line, comments=True)
                command = [word for word in words[:1] if not word.startswith("-")]
                command += words[1:2] if command == ["store"] else []
                helped = subprocess.check_output([BIN / program, *command, "--help"], text=True)
                for option in re.findall(
                    r"(?<= )--[a-z-]+", " " + " ".join(w for w in words if " " not in w)
                ):
                    self.assertRegex(helped, option + r"\s")


class Pages(unittest.TestCase):
    def test_the_generated_tables_are_current(self):
        self.maxDiff = None
        pages = reference.pages(BIN)
        self.assertEqual(len(pages), 2)
        for page, current in pages.items():
            self.assertEqual(page.read_text(), current, "run tests/manual/reference.py")

    def test_the_tables_miss_no_metric(self):
        with reference.collector(BIN) as data:
            served = reference.fetch(data, "/metrics")
        read = subprocess.check_output([BIN / "nodesleuth-agent", "--once"], text=True)
        known = (reference.collector_metrics(), reference.agent_metrics())
        for text, listed in zip((served, read), known, strict=True):
            names = set(re.findall(r"^# HELP nodesleuth_(\S+)", text, re.MULTILINE))
            self.assertGreater(len(names), 10)
            self.assertEqual(names - set(listed), set())

    def test_links_lead_somewhere(self):
        for page in PAGES:
            for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
                target = page.parent / file if file else page
                with self.subTest(page=page.name, link=f"{file}#{anchor}"):
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in anchors(target))

    def test_the_readme_lists_every_page(self):
        for page in PAGES[1:]:
            self.assertIn(f"({page.relative_to(SOURCE)})", PAGES[0].read_text())
