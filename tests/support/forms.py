"""Drive a form's controls in a browser."""

from playwright.sync_api import expect


def select_items(root, name, *labels):
    """Make `labels` the selection of the checklist of the option `name`. `root` is a page or a locator."""
    checklist = root.locator(f".nbshake-checklist.nbshake-{name}")
    summary = checklist.locator(".nbshake-summary")
    summary.click()
    checklist.get_by_role("button", name="Clear", exact=True).click()
    expect(checklist.locator(".nbshake-item.mod-active")).to_have_count(0)
    for label in labels:
        checklist.locator(".nbshake-items").get_by_text(label, exact=True).click()
        expect(summary).to_contain_text(label)
    if not labels or "nbshake-single" not in checklist.get_attribute("class"):
        summary.click()
    expect(checklist.locator(".nbshake-menu")).to_be_hidden()


def enter_text(control, text):
    control.locator("input").fill(text)
    control.locator("input").press("Enter")
