"""Each page in a real browser, on a desk and a phone, with users' text full of markup."""

import base64
import os
import shutil
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from demo import NODESLEUTH, Demo
from lab import eventually
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

MARKUP = """"'></title></pre></svg><script>document.title='pwned'</script><img id=pwned src=x>"""
SCREENS = {"desk": (1280, 800), "phone": (360, 740)}
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage"
)


def start_browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.accept_insecure_certs = True
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


class Pages(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.demo = Demo()
        cls.addClassCleanup(cls.demo.stop)
        cls.browser = start_browser()
        cls.addClassCleanup(cls.browser.quit)
        cls.browser.get(cls.demo.link)
        cls.victim = cls.demo.victim
        cls.lost = cls.demo.ask("status")["suspects"][0]["jobs"][-1]

    def setUp(self):
        self.use("desk")

    def use(self, screen, scheme="light"):
        width, height = SCREENS[screen]
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def open(self, path):
        self.browser.get(self.demo.url + path)

    def all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def text(self, selector="body"):
        return self.all(selector)[0].text

    def press(self, *keys):
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()

    def arrive_at(self, title):
        eventually(title, lambda: self.browser.title.startswith(title))

    def tab_to(self, wanted):
        """Press Tab until the focus is on an element whose label or text is `wanted`."""
        for _ in range(40):
            self.press(Keys.TAB)
            focus = self.browser.switch_to.active_element
            if wanted in (focus.get_attribute("aria-label"), focus.text):
                self.assertNotEqual(focus.value_of_css_property("outline-style"), "none")
                return
        self.fail(f"Tab never reaches {wanted}")

    def photograph(self, file):
        size = self.browser.execute_cdp_cmd("Page.getLayoutMetrics", {})["cssContentSize"]
        whole = {"captureBeyondViewport": True, "clip": size | {"scale": 1}}
        picture = self.browser.execute_cdp_cmd("Page.captureScreenshot", whole)
        file.write_bytes(base64.b64decode(picture["data"]))

    def check(self, name):
        """What every page must satisfy, on each screen."""
        for screen, scheme in [("phone", "light"), ("desk", "dark"), ("desk", "light")]:
            self.use(screen, scheme)
            width = self.browser.execute_script("return document.documentElement.scrollWidth")
            self.assertLessEqual(width, SCREENS[screen][0], f"{name} scrolls sideways")
            if folder := os.environ.get("SCREENSHOTS"):
                self.photograph(Path(folder, f"{name}-{screen}-{scheme}.png"))
        self.assertEqual(self.all("script, img, iframe, #pwned"), [])
        self.assertTrue(self.browser.title.endswith("nodesleuth"))
        loaded = "return performance.getEntriesByType('resource').length"
        self.assertEqual(self.browser.execute_script(loaded), 0)
        log = self.browser.get_log("browser")
        self.assertEqual([entry for entry in log if entry["source"] != "network"], [])

    def test_the_first_screen_says_which_why_and_what_to_do(self):
        for name, path in [("cluster", "/"), ("node", f"/node?name={self.victim}")]:
            self.open(path)
            card = self.all("article")[0]
            for words in ["loss", "Evidence", "What to do", f"nodesleuth drain {self.victim}"]:
                self.assertIn(words, card.text)
            self.assertLess(card.rect["y"] + card.rect["height"], SCREENS["desk"][1])
            self.check(name)

    def test_the_map_marks_the_node_in_words_under_its_switch(self):
        self.open("/")
        switches = self.all(".map section")
        self.assertEqual([len(s.find_elements(By.TAG_NAME, "a")) for s in switches], [8] * 4)
        cell = switches[0].find_element(By.CSS_SELECTOR, "a.bad")
        self.assertEqual(cell.text, f"✕ {self.victim}")
        self.assertEqual(cell.accessible_name, f"{self.victim}: bad")

    def test_the_timeline_sets_the_node_beside_its_peers(self):
        self.open(f"/node?name={self.victim}")
        labels = [label.text.replace("\n", " ") for label in self.all(".timeline .label")]
        self.assertRegex(labels[0], rf"{self.victim} ✕ BAD [1-9]\d* of \d+ jobs failed")
        self.assertRegex(labels[6], rf"To {self.victim} up to [2-4]\.\d+%")
        self.assertRegex(labels[7], r"To a median peer up to 0\.0")
        self.assertTrue(self.all(".lane .cross") and self.all(".lane line.bad"))
        self.browser.find_element(By.LINK_TEXT, "week").click()
        eventually("a week", lambda: self.text(".spans [aria-current]") == "week")

    def test_the_matrix_marks_the_nodes_column_in_figures(self):
        self.open("/loss")
        marked = self.all(".matrix td.bad")
        self.assertGreater(len(marked), 5)
        for cell in marked:
            self.assertIn(f" to {self.victim}:", cell.get_attribute("title"))
            self.assertGreater(float(cell.text), 1)
        self.check("loss")

    def test_the_keyboard_leads_from_the_cluster_to_a_lost_job_and_a_search(self):
        self.open("/")
        self.tab_to("Skip to the content")
        self.press(Keys.ENTER)
        self.tab_to(self.victim)
        self.press(Keys.ENTER)
        self.arrive_at(f"Node {self.victim}")
        self.tab_to(self.lost)
        self.press(Keys.ENTER)
        self.arrive_at(f"Job {self.lost}")
        self.assertIn("The cluster", self.text("article"))
        self.check("job")
        for query, title in [("SIM01", "Node sim01"), (self.lost, "Job"), ("leaf", "Search")]:
            self.tab_to("Search")
            self.press(query, Keys.ENTER)
            self.arrive_at(title)
        self.assertIn("leaf4", self.text("main"))

    def test_users_markup_stays_text(self):
        now = int(time.time())
        job = {"id": MARKUP, "user": MARKUP, "name": MARKUP + "x" * 300, "nodes": "sim01"}
        job |= {"start": now - 60, "end": now, "outcome": "failed"}
        output = {"class": "application", "lines": [MARKUP * 9], "reporters": [MARKUP]}
        note = {"job": MARKUP, "output": output, "library": MARKUP}
        self.demo.call("/v1/jobs", {"jobs": [job], "notes": [note]})
        self.demo.ask("ack", "sim01", "--who", MARKUP, "--reason", MARKUP)
        for name, path in [
            ("cluster", "/"),
            ("search", "/search?q=%3Cscript%3E"),
            ("node", "/node?name=sim01"),
        ]:
            self.open(path)
            self.assertIn(MARKUP, self.text("main"))
            self.check(f"markup-{name}")
        self.browser.find_element(By.LINK_TEXT, MARKUP).click()
        self.arrive_at("Job " + MARKUP)
        self.assertEqual(self.text("pre"), MARKUP * 9)
        self.check("markup-job")
        self.open("/node?name=%3Cimg%20id=pwned%3E")
        self.assertEqual(self.text("h1"), "Not found")
        self.check("missing")

    def test_without_a_login_a_page_asks_for_one_and_then_opens(self):
        self.open("/")
        self.all(".leave button")[0].click()
        self.arrive_at("Log in")
        self.open("/node?name=sim02")
        self.assertNotIn("sim02", self.text())
        self.all("#secret")[0].send_keys("wrong", Keys.ENTER)
        eventually("a refusal", lambda: self.all("[role=alert]"))
        self.check("login")
        self.all("#secret")[0].send_keys((self.demo.data / "read.token").read_text())
        self.arrive_at("Node sim02")

    def test_the_file_from_analyze_stands_alone(self):
        rows = ["JobID|User|State|ExitCode|Start|End|NodeList|JobName"]
        for job in range(1200):
            start, node = 1_780_000_000 + 400 * job, job % 12
            state = "FAILED|1:0" if node == 3 and job > 800 or job % 31 == 0 else "COMPLETED|0:0"
            rows.append(f"{job}|u{job % 5}|{state}|{start}|{start + 3000}|n{node}|{MARKUP}")
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder, "report.html")
            analyze = [NODESLEUTH, "analyze", "-", "--html", page, "--include-user-data"]
            subprocess.check_output(analyze, input="\n".join(rows) + "\n", text=True)
            self.browser.get(page.as_uri())
            self.check("report")
            self.browser.find_element(By.LINK_TEXT, "n3").click()
            self.assertIn("Beside its peers", self.text(":target"))
            self.browser.find_element(By.LINK_TEXT, "1191").click()
            self.assertIn(MARKUP, self.text(":target"))
