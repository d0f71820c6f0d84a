// Adds Obsidian's helpers to the DOM, before any other module needs them.

import { setup } from "obsidian-test-mocks/setup";

setup();
