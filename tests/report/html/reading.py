"""Read a page as the browser has it."""


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_text_contents()]


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def holds_only_our_elements(page):
    return page.evaluate("!window.ran && document.scripts.length === 1 && !document.images.length")
