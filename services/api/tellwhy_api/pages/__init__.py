"""HTML pages, by domain. `app.ROUTER_MODULES` lists them."""
