"""The cockpit, which is the web interface: a page (static/) and the routes that it calls."""
