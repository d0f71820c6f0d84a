"""The Slack gateway. It uses Socket Mode, through slack_sdk, so no port is opened."""
