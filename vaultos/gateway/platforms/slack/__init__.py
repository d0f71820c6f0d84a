"""Slack in Socket Mode, through slack_sdk."""
