"""The index's front page, in headless Chromium and Firefox."""

import random
import shutil
from urllib.parse import urlencode

import pytest
from selenium import webdriver
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from gpuwheel.checks.gpus import GPU_MODELS, find_gpu
from gpuwheel.installing.choice import choose
from gpuwheel.installing.listing import read_index
from gpuwheel.installing.offers import Catalogue
from support.cli import REPOSITORY
from support.machines import MACHINES, PACKAGES, write_index

MARKUP = """</script><img src=x onerror="document.title='ran'"> & <b>bold</b> {{ 7*7 }}"""
#: Goes to each address in turn, and returns the answer's tone and sentences, and the shown heading.
ANSWERS = """
return arguments[0].map((address) => {
  history.replaceState(null, "", "#" + address);
  dispatchEvent(new PopStateEvent("popstate"));
  const answer = document.querySelector("#answer");
  const shown = [...document.querySelectorAll("section:not([hidden]) h2")];
  const text = (element) => element.textContent;
  return [answer.className, [...answer.children].map(text), shown.map(text)];
});
"""
only_chromium = pytest.mark.parametrize("browser", ["chromium"], indirect=True)


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    is_chromium = request.param == "chromium"
    if not (driver := shutil.which(name := "chromedriver" if is_chromium else "geckodriver")):
        pytest.skip(f"NO BROWSER: install {request.param} and {name}")
    if is_chromium:
        options, start = webdriver.ChromeOptions(), webdriver.Chrome
        service = webdriver.ChromeService(driver)
        for option in ("no-sandbox", "no-proxy-server", "disable-component-update"):
            options.add_argument(f"--{option}")
        options.add_argument("--disable-ipc-flooding-protection")  # It limits changes of address.
    else:
        options, start = webdriver.FirefoxOptions(), webdriver.Firefox
        service = webdriver.FirefoxService(driver)
        options.set_preference("network.proxy.type", 0)
    options.add_argument("--headless")
    with start(options, service) as started:
        started.set_window_size(1280, 1000)
        yield started


class Page:
    def __init__(self, browser, url):
        self.browser, self.url = browser, url
        browser.get(url)

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def pick(self, **labels):
        for name, label in labels.items():
            if not (select := self.find(f"[name={name}]")).is_displayed():
                self.find("summary").click()
            Select(select).select_by_visible_text(label)

    def command(self, name="pip"):
        found = self.browser.find_elements(
            "css selector", f'section:not([hidden]) [data-name="{name}"] code'
        )
        return found[0].get_attribute("textContent") if found else None

    @property
    def answer(self):
        return self.find("#answer").text

    def until(self, condition):
        WebDriverWait(self.browser, 20, 0.02).until(lambda _: condition())


@pytest.fixture
def page(browser, site, tmp_path):
    write_index(tmp_path / "whl")
    return Page(browser, f"{site.url}/whl/")


def test_each_machine_gets_the_wheel_and_the_words_that_install_gives(page, plan_on):
    addresses, expected = [], []
    for machine in MACHINES:
        if "musl" in machine.system:
            continue  # The page offers no such system unless the index has a wheel for it.
        for package, words in zip(PACKAGES, machine.expected.split(" | "), strict=True):
            planned = plan_on(machine, package)
            addresses.append(urlencode({**planned.facts, "package": package}))
            expected.append((words != "-", planned.choice))
    for (has_wheel, choice), (tone, reasons, shown) in zip(
        expected, page.browser.execute_script(ANSWERS, addresses), strict=True
    ):
        assert (tone, reasons) == (choice.tone, choice.reasons)
        assert len(shown) == has_wheel
        assert all(reasons[0].startswith(heading.partition(" on ")[0]) for heading in shown)


def test_any_choices_get_the_same_answer_as_in_python(page, tmp_path):
    catalogue, chance = Catalogue(read_index(str(tmp_path / "whl"))[1]), random.Random(23)
    values = {
        "gpu": ["none", "other", *(gpu.architecture for gpu in GPU_MODELS)] * 2,
        "driver": ["0", "525", "549", "570", "580"],
        "rocm": ["0", "6", "7"],
        "python": ["3.9", "3.11", "3.12", "3.14t"],
        "torch": ["0", "2.9", "2.11"],
        "vulkan": ["0", "1.2", "1.10"],
        "cpu": ["basic", "avx2"],
    }
    addresses, expected = [], []
    for _ in range(400):
        facts = {name: chance.choice(own) for name, own in values.items() if chance.random() < 0.6}
        facts["system"] = chance.choice(["Linux x86_64"] * 4 + ["Linux aarch64", "Windows x86_64"])
        offers = catalogue.offers(package := chance.choice(PACKAGES))
        release = chance.choice(["", "", chance.choice(offers).release])
        label = chance.choice(["", "", chance.choice(offers).first.label])
        addresses.append(
            urlencode(facts | {"package": package, "version": release, "backend": label})
        )
        choice = choose(offers, facts, release=release, labels=[label] if label else [])
        expected.append([choice.tone, choice.reasons])
    assert [found[:2] for found in page.browser.execute_script(ANSWERS, addresses)] == expected


def test_the_default_never_fails_at_import(page):
    page.pick(package="llama")
    assert '"llama==1.1+cpu"' in page.command()
    assert "lspci" in page.find("#finding").text
    page.pick(package="kernels")
    assert page.command() is None
    assert "works only with a GPU that it has code for" in page.answer


def test_a_card_is_typed_the_driver_is_asked_for_and_the_address_keeps_both(page):
    page.pick(package="llama")
    assert not page.find("[name=driver]").is_displayed()
    page.find("#card").send_keys("GeForce rtx 4070 Ti", Keys.ENTER)
    assert page.command() == f'pip install "llama==1.1+cu129" --extra-index-url {page.url}cu129/'
    assert "With NVIDIA's driver 580 or later, CUDA 13.0 would be the choice." in page.answer
    page.pick(driver="580 or later")
    assert page.browser.current_url.endswith("#driver=580&gpu=sm_89&package=llama")
    page.browser.refresh()
    assert page.command("uv") == f'uv pip install "llama==1.1+cu130" --index {page.url}cu130/'
    page.browser.back()
    page.until(lambda: "+cu129" in page.command())
    assert Select(page.find("[name=driver]")).first_selected_option.text == "I don't know"
    page.find("#card").send_keys("Voodoo")
    assert "No card of that name" in page.find("#unlisted").text
    assert "+cpu" in page.command()


def test_the_page_knows_the_cards_names_as_the_command_line_does(page):
    names = ["RTX 3060", "4090", "Tesla V100-SXM2-32GB", "AMD Radeon RX 7900 XTX (RADV NAVI31)"]
    names += ["h100", "Intel(R) Arc(TM) A770 Graphics", "8.6", "gfx90a", "Radeon 780M", "DGX Spark"]
    found = page.browser.execute_script("return arguments[0].map(architectureNamed)", names)
    assert found == [find_gpu(name).architecture for name in names]


def test_the_order_of_choices_does_not_matter(page):
    choices = {"package": "llama", "backend": "Vulkan", "gpu": "RDNA 3 (RX 7900)"}
    choices |= {"system": "Windows, x86-64"}
    page.pick(**choices)
    first = page.browser.current_url, page.answer, page.command()
    page.browser.get(page.url)
    page.pick(package="llama", **dict(reversed(list(choices.items())[1:])))
    assert (page.browser.current_url, page.answer, page.command()) == first
    assert "+vulkan" in first[2]


@pytest.mark.parametrize(
    "choices",
    [
        {"system": "macOS, Intel"},
        {"system": "macOS, Apple silicon", "gpu": "Ada (RTX 40, L4)"},
        {"gpu": "Blackwell (DGX Spark)"},
    ],
)
def test_with_no_wheel_or_an_impossible_pair_there_is_no_command(page, choices):
    page.pick(package="llama", **choices)
    assert page.find("#answer").get_attribute("class") == "bad"
    assert page.command() is None


@only_chromium
@pytest.mark.parametrize(
    ("agent", "words"),
    [
        ("Macintosh; Intel Mac OS X 10_15_7", "There is no wheel of ops for macOS arm64."),
        ("Linux; Android 15", "Choose the system that you will install on."),
    ],
)
def test_a_visitor_never_gets_another_systems_command(page, agent, words):
    page.browser.execute_cdp_cmd("Emulation.setUserAgentOverride", {"userAgent": agent})
    page.browser.refresh()
    page.browser.execute_cdp_cmd("Emulation.setUserAgentOverride", {"userAgent": ""})
    assert page.answer == words
    assert page.command() is None


def test_each_button_has_its_own_name_copies_and_tells_of_a_refusal(page):
    page.pick(package="llama", gpu="Another GPU")
    buttons = page.browser.find_elements("css selector", "section:not([hidden]) button")
    assert len({button.accessible_name for button in buttons}) == len(buttons) == 6
    assert "libvulkan1" in page.command("Debian or Ubuntu")
    told = page.find("section:not([hidden]) output")
    buttons[0].click()
    page.until(lambda: told.text == "Copied.")
    page.browser.execute_script("document.body.append(document.createElement('textarea'))")
    page.find("textarea").send_keys(Keys.CONTROL, "v")
    assert page.find("textarea").get_attribute("value") == page.command()
    page.browser.execute_script("navigator.clipboard.writeText = () => Promise.reject(Error())")
    buttons[0].click()
    page.until(lambda: "did not allow" in told.text)
    assert page.browser.execute_script("return getSelection().toString()") == page.command()


def test_on_a_phone_nothing_is_too_wide_and_no_word_of_a_command_breaks(page, tmp_path):
    # Firefox's window cannot be made as narrow as a phone.
    frame = '<iframe width=320 height=900 src="./#package=speech&gpu=sm_86"></iframe>'
    (tmp_path / "whl/phone.html").write_text(frame)
    page.browser.get(f"{page.url}phone.html")
    page.browser.switch_to.frame(0)
    measure = """
    const words = [...document.querySelectorAll("section:not([hidden]) code span")];
    const lines = words.map((word) => word.getClientRects().length);
    return [document.documentElement.scrollWidth, words.length, Math.max(...lines)];
    """
    width, words, most_lines = page.browser.execute_script(measure)
    assert width <= 320
    assert words > 20
    assert most_lines == 1


@pytest.fixture
def updated(browser, cli, built, site):
    """An index that the first release has written, with later wheels whose metadata has markup."""
    (folder := cli.cwd / "my (wheels)").mkdir()
    shutil.copy(REPOSITORY / "tests/data/index-v1.json", folder / "gpuwheel-index.json")
    details = {"name": "saxpy", "tag": "py3-none-win_amd64", "metadata": f"Summary: {MARKUP}\n"}
    wheels = [built(version, "cpu", **details) for version in ("1.9", "1.10", "2.0rc1")]
    assert cli.run("index", *wheels, "-o", folder).returncode == 0
    return Page(browser, f"{site.url}/my%20(wheels)/index.html")


def test_an_earlier_index_is_served_and_markup_stays_text(updated, site):
    assert updated.find("#summary").text == MARKUP
    assert updated.browser.title == "saxpy wheels"
    assert len(site.requests) == 1
    updated.pick(gpu="Ampere (RTX 30, A10)")
    assert updated.command().endswith(f"{site.url}/my%20%28wheels%29/cu126/")
    assert "The newer release 1.10 has no such wheel for Linux x86_64." in updated.answer
    shown = updated.find("section:not([hidden])").text
    assert "loaded, but has not computed" in shown
    assert "f763db5169cdb8255ab998ce82ed30a137dee66132a1646411500948c8e71dab" in shown
    updated.pick(system="Windows, x86-64")
    assert '"saxpy==1.10+cpu"' in updated.command()


@only_chromium
def test_without_scripts_every_build_is_listed(page):
    page.browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    page.browser.refresh()
    page.browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})
    sections = page.browser.find_elements("css selector", "section")
    assert len(sections) > 30
    assert all(section.is_displayed() for section in sections)
    assert not page.find("form").is_displayed()
