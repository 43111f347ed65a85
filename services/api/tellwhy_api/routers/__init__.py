"""JSON routes, by domain. `app.ROUTER_MODULES` lists them."""
