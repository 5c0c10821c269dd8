"""The report in a real browser."""

import os
import shutil

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import Select

from wdc_sparsercnn import Detections
from wdc_sparsercnn.imagery.opening import open_scene
from wdc_sparsercnn.inference.detector import Findings
from wdc_sparsercnn.outputs.writers import write_outputs

NAME = "</script><img src=x onerror=document.title=1>$data&amp;.tif"
LENGTHS, SCORES = [20, 60, 40], [0.9, 0.7, 0.55]


@pytest.fixture(scope="module")
def browser():
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("chromedriver is not installed")
    options = webdriver.ChromeOptions()
    flags = ["headless", "disable-gpu", "disable-background-networking", "disable-component-update", "disable-sync"]
    for flag in [*flags, "window-size=1400,900", *["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@pytest.fixture
def page(browser, detector, tmp_path):
    pixels = np.full((300, 400), 20, np.uint8)
    boxes = [(50 + 100 * index, 140, 50 + 100 * index + length, 146) for index, length in enumerate(LENGTHS)]
    for x1, y1, x2, y2 in boxes:
        pixels[y1:y2, x1:x2] = 250
    scene = open_scene(pixels)
    scene.path, scene.notes = NAME, [NAME]
    found = Detections(np.float32(boxes), np.array(SCORES), np.zeros(3, int))
    write_outputs([detector.describe(scene, Findings(found, []), 0.5, share=1)], tmp_path)
    browser.get((tmp_path / "report.html").as_uri())
    yield browser
    assert browser.get_log("browser") == []  # no error, and no request that the page's policy had to refuse


def texts(page, selector):
    return [element.get_attribute("textContent") for element in page.find_elements(By.CSS_SELECTOR, selector)]


def test_names_stay_text_and_pictures_load(page):
    assert texts(page, ".scene h2, .scene li") == [NAME, NAME]
    assert page.title == "Ship detections"
    widths = page.execute_script(
        "return Promise.all([...document.images].map(x => x.decode().then(() => x.naturalWidth)))"
    )
    assert widths == [400, 112, 112, 112]


def test_the_gallery_sorts(page):
    assert texts(page, ".ship .score") == ["0.90", "0.70", "0.55"]
    Select(page.find_element(By.ID, "sort")).select_by_value("length")
    assert texts(page, ".estimates") == ["est. 60 px", "est. 40 px", "est. 20 px"]
    Select(page.find_element(By.ID, "order")).select_by_value("1")
    assert texts(page, ".ship .score") == ["0.90", "0.55", "0.70"]


def test_the_slider_hides_crops_and_marks(page):
    page.find_element(By.ID, "score").send_keys(Keys.ARROW_RIGHT * 10)
    assert texts(page, "#least, .ship .score") == ["0.60", "0.90", "0.70"]
    assert page.find_element(By.CLASS_NAME, "marks").get_attribute("d").count("M") == 2


def test_a_click_on_the_overview_chooses_the_nearest_ship(page):
    page.find_element(By.CLASS_NAME, "overview").click()
    assert texts(page, '.ship[aria-pressed="true"] .score') == ["0.70"]
