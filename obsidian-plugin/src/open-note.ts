// The open note and its selected text. While one types in the sidebar, neither is the active leaf's.

import { EditorView } from "@codemirror/view";
import { type App, Component, debounce, Events, MarkdownView, type TFile } from "obsidian";

// What reading mode shows of other notes, which the profile may not be allowed to read.
const FROM_ELSEWHERE = `.internal-embed:not(.image-embed), .internal-query, .embedded-backlinks,
  [class*="block-language-"]`;

/** `events` has "change". */
export class OpenNote extends Component {
  readonly events = new Events();
  private changed = debounce(() => this.events.trigger("change"), 50);
  readonly extension = EditorView.updateListener.of((update) => {
    if (update.selectionSet || update.docChanged) this.changed();
  });
  private watched: Document | null = null;
  private lastView: MarkdownView | null = null;
  private reading: { file: TFile | null; text: string } | null = null; // selected in reading mode

  constructor(private app: App) {
    super();
  }

  onload(): void {
    const { vault, workspace } = this.app;
    const follow = () => {
      this.lastView = workspace.getActiveViewOfType(MarkdownView) ?? this.lastView;
      this.watch(this.lastView?.containerEl.doc ?? document);
      this.changed();
    };
    this.registerEvent(workspace.on("active-leaf-change", follow));
    this.registerEvent(workspace.on("file-open", follow));
    this.registerEvent(workspace.on("layout-change", follow));
    this.registerEvent(vault.on("rename", follow));
    workspace.onLayoutReady(follow);
  }

  onunload(): void {
    this.changed.cancel();
    this.watch(null);
  }

  current(): { path: string; selection: string } | null {
    const [file, view] = [this.app.workspace.getActiveFile(), this.view()];
    if (!file) return null;
    const read = this.reading?.file === file ? this.reading.text : "";
    const selection = view?.getMode() === "source" ? view.editor.getSelection() : view && read;
    return { path: file.path, selection: selection ?? "" };
  }

  private view(): MarkdownView | null {
    const { workspace } = this.app;
    const shows = (view: unknown): view is MarkdownView =>
      view instanceof MarkdownView && view.file === workspace.getActiveFile();
    return [this.lastView, workspace.getMostRecentLeaf()?.view].find(shows) ?? null;
  }

  /** Follows the selection in the note's own window, which may be a pop-out. */
  private watch(doc: Document | null): void {
    this.watched?.removeEventListener("selectionchange", this.onSelection);
    (this.watched = doc)?.addEventListener("selectionchange", this.onSelection);
  }

  /** A selection in reading mode is remembered, as the browser may drop it on a click elsewhere. */
  private onSelection = (): void => {
    const [view, selection] = [this.view(), this.watched?.getSelection()];
    if (view?.getMode() !== "preview" || !selection) return;
    const { containerEl } = view.previewMode;
    if (!containerEl.contains(selection.anchorNode)) return;
    const range = selection.getRangeAt(0);
    const isOwn =
      containerEl.contains(selection.focusNode) &&
      !containerEl.findAll(FROM_ELSEWHERE).some((each) => range.intersectsNode(each));
    this.reading = { file: view.file, text: isOwn ? selection.toString() : "" };
    this.changed();
  };
}
