"""The manual as it is installed: its links lead somewhere, and its C compiles against the installed headers."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

CODE_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
LANGUAGES = [["-x", "c", "-std=c99"], ["-x", "c++", "-std=c++20"]]


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


class InstalledDocs(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.prefix = Path(cls.enterClassContext(tempfile.TemporaryDirectory())).resolve()
        command = [os.environ["CMAKE"], "--install", os.environ["KD_BUILD"], "--prefix", cls.prefix]
        os.environ.pop("DESTDIR", None)
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        cls.pages = sorted(cls.prefix.rglob("*.md"))

    def test_no_link_is_dead(self):
        links = [
            (page, link)
            for page in self.pages
            for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
            if "://" not in link
        ]
        self.assertGreater(len(links), 100)
        for page, link in links:
            path, _, anchor = link.partition("#")
            target = (page.parent / path).resolve() if path else page
            with self.subTest(page=page.name, link=link):
                self.assertTrue(target.exists() and target.is_relative_to(self.prefix))
                if anchor:
                    self.assertIn(anchor, anchors(target))

    def test_snippets_compile_as_c_and_as_cpp(self):
        blocks = [(page, *block) for page in self.pages for block in CODE_BLOCK.findall(page.read_text())]
        snippets = [(page, code) for page, language, code in blocks if language == "c"]
        self.assertLessEqual({"embedding.md", "cards.md"}, {page.name for page, _ in snippets})
        strict = ["-pedantic", "-Wall", "-Werror", "-fsyntax-only", "-I", self.prefix / "include"]
        for page, code in snippets:
            for language in LANGUAGES:
                command = [os.environ["CC"], *language, *strict, "-"]
                result = subprocess.run(command, input=code, text=True, capture_output=True, check=False)
                with self.subTest(page=page.name, language=language):
                    self.assertEqual(result.returncode, 0, result.stderr)


if __name__ == "__main__":
    unittest.main()
