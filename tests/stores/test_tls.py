"""`sslmode` and `sslrootcert` against a real PostgreSQL server."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from lab import eventually
from rig import Collector, Postgres, job

NEW_KEY = ("-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256")
LEAF = ("-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE")
# The name of each certificate, with its common name and its options for `openssl req -x509`.
CERTIFICATES = {
    "ca": ("site CA", ()),
    "other_ca": ("other CA", ()),
    "matching": ("db", (*LEAF, "-addext", "subjectAltName=IP:127.0.0.1")),
    "other_host": ("127.0.0.1", (*LEAF, "-addext", "subjectAltName=IP:127.0.0.2")),
    "common_name": ("127.0.0.1", LEAF),
    "self_signed": ("127.0.0.1", ()),
}
SUCCESS = ""


class TlsParameters(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.directory = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.server = Postgres(cls.directory)
        cls.addClassCleanup(cls.server.control, "stop", "-m", "immediate")
        cls.url = cls.server.new_database()
        for name, (common_name, options) in CERTIFICATES.items():
            files = ("-keyout", f"{name}.key", "-out", f"{name}.crt")
            subject = ("-subj", f"/CN={common_name}")
            cls.server.run("openssl", "req", "-x509", *NEW_KEY, *subject, *files, *options)

    def setUp(self):
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def install_certificate(self, name):
        for suffix in ("crt", "key"):
            self.server.run("cp", f"{name}.{suffix}", f"data/server.{suffix}")
        self.server.control("restart", "-m", "fast")

    def run_client(self, command, variables):
        defaults = {"HOME": str(self.home), "SSL_CERT_FILE": "other_ca.crt"}
        environment = os.environ | defaults | variables
        return subprocess.run(
            command, cwd=self.directory, env=environment, capture_output=True, text=True
        )

    def assert_result(self, query, expected_error, matches_libpq=True, **variables):
        with self.subTest(query=query, variables=variables):
            url = f"{self.url}?{query}"
            command = Collector(self.home / "data", url).command("store", "dump")
            result = self.run_client(command, variables)
            self.assertEqual(result.returncode, 2 if expected_error else 0, result.stderr)
            self.assertIn(expected_error, result.stderr)
            self.assertNotIn("hunter2", result.stderr)
            if matches_libpq:
                psql = self.run_client([self.server.programs / "psql", url, "-c", ""], variables)
                self.assertEqual(psql.returncode == 0, result.returncode == 0, psql.stderr)

    def test_a_root_file_must_have_signed_the_certificate_in_every_mode(self):
        self.install_certificate("matching")
        for mode in ("prefer", "require", "verify-ca", "verify-full"):
            self.assert_result(f"sslmode={mode}&sslrootcert=ca.crt", SUCCESS)
            self.assert_result(f"sslmode={mode}&sslrootcert=other_ca.crt", "UnknownIssuer")
        self.assert_result("sslmode=verify-full&sslrootcert=missing.crt", "missing.crt")
        self.assert_result("sslmode=verify-full&sslrootcert=ca.key", "no certificate")
        self.assert_result("sslmode=disable", "no encryption")

    def test_only_verify_full_checks_the_host_name(self):
        self.install_certificate("other_host")
        self.assert_result("sslmode=verify-ca&sslrootcert=ca.crt", SUCCESS)
        self.assert_result("sslmode=require&sslrootcert=ca.crt", SUCCESS)
        self.assert_result("sslmode=verify-full&sslrootcert=ca.crt", "not valid for name")
        self.assert_result("sslrootcert=ca.crt", "not valid for name", PGSSLMODE="verify-full")

    def test_a_common_name_counts_without_a_subject_alternative_name(self):
        self.install_certificate("common_name")
        self.assert_result("sslmode=verify-full&sslrootcert=ca.crt", SUCCESS)

    def test_a_self_signed_certificate_can_be_its_own_root(self):
        self.install_certificate("self_signed")
        self.assert_result("sslmode=verify-full&sslrootcert=self_signed.crt", SUCCESS)
        self.assert_result("sslmode=verify-full&sslrootcert=ca.crt", "invalid peer certificate")

    def test_the_root_file_has_the_defaults_of_libpq(self):
        self.install_certificate("matching")
        self.assert_result("sslmode=verify-ca", "requires sslrootcert")
        self.assert_result("sslmode=verify-full", "UnknownIssuer")
        self.assert_result("sslmode=verify-full", SUCCESS, PGSSLROOTCERT="ca.crt")
        (self.home / ".postgresql").mkdir()
        shutil.copy(self.directory / "ca.crt", self.home / ".postgresql/root.crt")
        self.assert_result("sslmode=verify-ca", SUCCESS)
        self.assert_result("sslmode=verify-full", SUCCESS)

    def test_the_hosts_trust_store_applies_without_a_root_file(self):
        self.install_certificate("matching")
        # libpq has `system` from version 16, and verifies nothing for `require`.
        for query in ("sslrootcert=system", "sslmode=verify-full", "sslmode=require"):
            self.assert_result(query, SUCCESS, matches_libpq=False, SSL_CERT_FILE="ca.crt")
            self.assert_result(query, "UnknownIssuer", matches_libpq=False)
        self.assert_result("sslrootcert=system&sslmode=verify-ca", "requires sslmode=verify-full")

    def test_a_verifying_mode_refuses_a_server_without_tls(self):
        self.server.control("restart", "-m", "fast", "-o", "-c ssl=off")
        self.assert_result("sslmode=verify-ca&sslrootcert=ca.crt", "does not support TLS")

    def test_a_collector_reconnects_with_a_replaced_root_file(self):
        self.install_certificate("matching")
        root_file = shutil.copy(self.directory / "ca.crt", self.home)
        url = f"{self.url}?sslmode=verify-full&sslrootcert={root_file}"
        collector = Collector(self.home / "data", url)
        self.addCleanup(collector.kill)
        collector.start()
        self.install_certificate("self_signed")
        self.assertEqual(collector.post(job(1))[0], 503)
        shutil.copy(self.directory / "self_signed.crt", root_file)
        eventually("a commit", lambda: collector.post(job(1))[0] == 200)
