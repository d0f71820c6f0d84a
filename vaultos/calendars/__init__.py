"""Calendars: reading events from files, subscriptions and CalDAV, and adding one."""
