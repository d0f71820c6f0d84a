// Follows a selection through later edits, and replaces it through the editor.

import { isolateHistory } from "@codemirror/commands";
import { StateEffect, StateField } from "@codemirror/state";
import { Decoration, type DecorationSet, EditorView, ViewPlugin } from "@codemirror/view";
import { type Editor, editorInfoField, type MarkdownFileInfo, Notice, type TFile } from "obsidian";

const MARK = Decoration.mark({ class: "vaultos-rewriting" }); // typing at its edges stays outside

const setMark = StateEffect.define<DecorationSet>();
const marked = StateField.define<DecorationSet>({
  create: () => Decoration.none,
  update: (marks, { changes, effects }) =>
    effects.find((effect) => effect.is(setMark))?.value ?? marks.map(changes),
  provide: (field) => EditorView.decorations.from(field),
});

// The API has no way from an Editor to its CodeMirror view, so each view signs in here.
const views = new Set<EditorView>();
const signIn = ViewPlugin.define((view) => {
  views.add(view);
  return { destroy: () => views.delete(view) };
});

export const trackingExtension = [marked, signIn];

export class TrackedSelection {
  readonly text: string;

  private constructor(
    private view: EditorView,
    readonly file: TFile,
  ) {
    const { from, to } = view.state.selection.main;
    this.text = view.state.sliceDoc(from, to);
    view.dispatch({ effects: setMark.of(Decoration.set(MARK.range(from, to))) });
  }

  static of(editor: Editor, { file }: MarkdownFileInfo): TrackedSelection | null {
    const view = [...views].find(
      ({ state }) =>
        state.field(editorInfoField, false)?.editor === editor &&
        state.doc.toString() === editor.getValue(), // a table's cell has a view of its own
    );
    const { main, ranges } = view?.state.selection ?? {};
    if (view && file && !main?.empty && ranges?.length === 1) return new this(view, file);
    new Notice("Select one passage in a note's editor, and try again.");
    return null;
  }

  get doc(): Document {
    return this.view.dom.ownerDocument;
  }

  /** The rest of the note, saved or not. Throws if the selected text is not as it was. */
  surroundings(): { before: string; after: string } {
    const [{ state }, { from, to }] = [this.view, this.range()];
    return { before: state.sliceDoc(0, from), after: state.sliceDoc(to) };
  }

  private range(): { from: number; to: number } {
    const { state } = this.view;
    if (!views.has(this.view) || state.field(editorInfoField, false)?.file !== this.file) {
      throw new Error(`That pane no longer shows ${this.file.basename}.`);
    }
    const { from, to, value } = state.field(marked).iter();
    if (value && state.sliceDoc(from, to) === this.text) return { from, to };
    throw new Error("The selected text has changed since.");
  }

  /** Replaces the text as one step of undo. Throws, and changes nothing, if it is not as it was. */
  replace(insert: string): void {
    const [{ view }, { from, to }] = [this, this.range()];
    if (!view.dom.isShown()) throw new Error(`Go back to editing ${this.file.basename} first.`);
    view.dispatch({
      changes: { from, to, insert },
      annotations: isolateHistory.of("full"),
      scrollIntoView: true,
    });
  }

  release(withFocus: boolean): void {
    if (!views.has(this.view)) return;
    this.view.dispatch({ effects: setMark.of(Decoration.none) });
    if (withFocus) this.view.focus();
  }
}
