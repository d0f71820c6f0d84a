// Search by meaning and by words, as a prompt.

import { type App, Keymap, SuggestModal } from "obsidian";
import { messageOf } from "./dom";
import { openNote } from "./links";
import { saveNotes } from "./saving";
import type { NoteLink, Server } from "./server";

interface Hit extends NoteLink {
  heading?: string;
  snippet?: string[]; // every second part matched
}

interface Found {
  hits: Hit[];
  has_more?: boolean;
  warnings: string[];
}

const PAUSE_MS = 150;

export class SearchModal extends SuggestModal<Hit> {
  private query = "";
  private latest: Promise<Hit[]> = Promise.resolve([]);

  constructor(
    app: App,
    private server: Server,
  ) {
    super(app);
    this.setPlaceholder("Describe what you are looking for");
  }

  async getSuggestions(query: string): Promise<Hit[]> {
    this.query = query;
    this.latest = this.search(query);
    return this.settled();
  }

  renderSuggestion(hit: Hit, element: HTMLElement): void {
    element.addClass("vaultos-hit");
    const { title, heading } = hit;
    element.createDiv({ text: heading && heading !== title ? `${title} › ${heading}` : title });
    const snippet = element.createEl("small");
    (hit.snippet ?? [hit.path]).forEach((text, at) =>
      snippet.createSpan({ text, cls: at % 2 ? "suggestion-highlight" : "" }),
    );
  }

  onChooseSuggestion(chosen: Hit, event: MouseEvent | KeyboardEvent): void {
    const pane = Keymap.isModEvent(event);
    void this.settled().then(async (hits) => {
      // Enter straight after typing means the new first hit, and not the one still shown.
      const hit = "key" in event && !hits.includes(chosen) ? hits[0] : chosen;
      if (hit) await openNote(this.app, hit.path, hit.heading ?? "", pane);
    });
  }

  /** The hits of the last query, whichever answer comes last. */
  private async settled(): Promise<Hit[]> {
    const { latest } = this;
    const hits = await latest;
    return latest === this.latest ? hits : this.settled();
  }

  private async search(query: string): Promise<Hit[]> {
    await sleep(PAUSE_MS);
    if (query !== this.query) return [];
    try {
      await saveNotes(this.app);
      const found = await this.server.get<Found>("search", { query });
      if (query !== this.query) return [];
      const more = `These are the best ${found.hits.length}. Search in the chat's menu has the rest.`;
      const remarks = [...found.warnings, ...(found.has_more ? [more] : [])];
      this.setInstructions(remarks.map((purpose) => ({ command: "", purpose })));
      this.emptyStateText = "Nothing was found.";
      return found.hits;
    } catch (error) {
      this.emptyStateText = messageOf(error);
      return [];
    }
  }
}
