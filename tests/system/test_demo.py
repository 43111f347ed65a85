import re
from urllib.parse import urlsplit

LIST_LINKS_SCRIPT = "links => links.map(link => link.href)"
LIST_BROKEN_IMAGES_SCRIPT = """async images => {
    images.forEach(image => image.loading = "eager");
    await Promise.allSettled(images.map(image => image.decode()));
    return images.filter(image => !image.naturalWidth).map(image => image.alt);
}"""


def get_path_pattern(url):
    return re.sub(r"\w*\d\w*|[A-Z]{12}", "ID", urlsplit(url).path)


def test_the_home_page_links_to_each_feature_and_no_link_or_chart_is_broken(demo_server, sign_in):
    page = sign_in(demo_server.api)
    home_links = {
        get_path_pattern(link) for link in page.eval_on_selector_all("a[href]", LIST_LINKS_SCRIPT)
    }
    assert home_links >= {
        "/datasets/demo/caseload",
        "/predictions/ID/outlook",
        "/models/demo",
        "/take/demo-trust/ID",
        "/studies/demo-trust/report",
        "/tutors/demo-applet",
        "/docs",
    }
    pending, visited = [page.url], set()
    while pending:
        url = pending.pop()
        if get_path_pattern(url) in visited or not url.startswith(demo_server.url):
            continue
        visited.add(get_path_pattern(url))
        reply = page.request.get(url)
        assert reply.ok, url
        if "/v1/" in url:
            continue
        page.goto(url)
        assert not page.eval_on_selector_all("img[src]", LIST_BROKEN_IMAGES_SCRIPT), url
        pending += page.eval_on_selector_all("a[href]", LIST_LINKS_SCRIPT)
    assert len(visited) > 20
