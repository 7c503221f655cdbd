"""What `web_fetch` stands on."""
