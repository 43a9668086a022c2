// The page on which any object is created or edited, as a form or as JSON.
import { getSettings } from '../api.js';
import { h, replace, update } from '../dom.js';
import { dropDraft, keepDraft, readDraft, restoredNotice } from '../drafts.js';
import { plural, sentence } from '../format.js';
import { Failure } from '../http.js';
import { parseObject, pretty } from '../json.js';
import { session } from '../session.js';
import { ask, attempt, button, crumb, heading, notice, switcher, toast } from '../widgets.js';
import { reconcile } from './conflict.js';
import { connectionTest } from './connection.js';
import { sharingOf } from './copy.js';
import { Draft } from './draft.js';
import { form } from './form.js';
import { kinds, readConfigurations, readStored } from './kinds.js';
import { copyOf, same } from './merge.js';
import { clearProblems, showProblems } from './notes.js';
import { Preview } from './preview.js';
import { Overtaken, save } from './save.js';
import { fitForStorage, withSecretsOf } from './secrets.js';
import { shapeOf } from './shapes.js';

// editorOf returns the page for a kind of object. Without an id it creates one.
export const editorOf = kind => (page, id) => edit(page, kind, id);

async function edit(page, kind, id) {
  if (kind === 'namespace' && session.caller.role !== 'ADMIN') throw new Failure(403, 'a namespace is edited by an ADMIN of the whole fleet');
  const source = id ?? page.query.get('copy');
  const name = id ? `the ${kind} ${id}` : source ? `a copy of ${source}` : `a new ${kind}`;
  const kept = readDraft(name);
  // A draft outlives its object. Saving it then offers to create that again.
  const unlessKept = fallback => failure => kept && failure.status === 404 ? fallback() : Promise.reject(failure);
  const [settings, configurations, read] = await Promise.all([
    getSettings(),
    kind === 'subscriber' ? readConfigurations(source).catch(unlessKept(readConfigurations)) : new Map(),
    source && readStored(kind, source).catch(unlessKept(() => kept.stored)),
  ]);
  const sharing = !id && source && kind === 'subscriber' ? await sharingOf(source, settings).catch(unlessKept(() => null)) : null;
  const { id: _, ...unnamed } = read?.document ?? kinds[kind].blank ?? {};
  const stored = id ? read : { document: unnamed };
  const editor = new Editor(page, { kind, id, name, settings, stored, sharing, draft: new Draft(copyOf(stored.document), kind, configurations) });
  editor.show(kept);
  document.getElementById(`section-${page.query.get('section')}`)?.scrollIntoView();
}

class Editor {
  body = h('div', { oninput: ({ target }) => clearProblems(target.closest('.field') ?? target) });
  modes = h('div');
  connection = h('.outcome', { 'aria-live': 'polite' });
  outcome = h('.outcome', { 'aria-live': 'polite' });
  // json is the text area while the document is edited as JSON.
  json = null;

  // stored is {document, etag}: what the edit began from. A new object has no etag.
  constructor(page, subject) {
    Object.assign(this, { page, ...subject, shape: shapeOf(subject.kind, subject.settings) });
    this.draft.onchange = () => this.changed();
    if (this.draft.isSubscriber) this.preview = new Preview(this);
  }

  text() { return this.json?.value ?? pretty(this.draft.document); }

  // read returns the document as it stands in either view.
  read() {
    const document = parseObject(this.text());
    const cause = document.id != null && typeof document.id !== 'string' ? `must be text; write it in quotes, as "${JSON.stringify(document.id)}"`
      : this.id && (document.id ??= this.id) !== this.id && `must stay ${this.id}, since an id cannot be changed`;
    if (cause) throw new Failure(400, cause, [{ path: 'id', cause }]);
    return document;
  }

  show(kept) {
    const { page, kind, id, preview } = this;
    const { list, pageOf } = kinds[kind];
    const title = id ? `Edit ${id}` : `New ${kind}`;
    const action = (label, work, style = '') => h(`button${style}`, { onclick: event => attempt(event.currentTarget, work, failure => this.report(failure)) }, label);
    const restored = kept && this.restore(kept);
    this.draw(kept?.json);
    this.keep();
    page.root.classList.add('editor', preview ? 'with-preview' : 'alone');
    page.show(title, id && pageOf ? crumb(pageOf(id), id) : crumb(...list), heading(title, this.modes), restored,
      this.sharing && notice('warn', this.sharing.caution),
      h('.workbench', this.body, preview?.element),
      h('.dock', this.connection, this.outcome, h('.actions',
        action(id ? 'Save' : 'Create', () => this.save(false), '.primary'),
        preview && !id && action('Create and start', () => this.save(true)),
        preview && action('Test connection', () => this.test()),
        action('Cancel', () => this.cancel(), '.quiet'),
        preview?.shortcut)));
  }

  restore({ stored, document, aside = {}, samples, leftOut }) {
    // Only the copy that outlasted a reload has leftOut.
    const complete = kept => leftOut ? withSecretsOf(this.stored.document, kept, this.shape) : kept;
    Object.assign(this.draft, { document: copyOf(complete(document)), aside });
    this.stored = { document: complete(stored.document), etag: stored.etag };
    this.preview?.restore(samples);
    return restoredNotice(this.name, () => edit(this.page, this.kind, this.id),
      leftOut?.length > 0 && `What may be secret does not outlast a reload. Type this again: ${leftOut.join(', ')}.`);
  }

  changed() {
    replace(this.connection);
    this.preview?.refresh();
    this.keep();
  }

  keep() {
    const { stored, draft, json } = this;
    if (json) {
      try {
        draft.document = this.read();
      } catch {
        // The text is kept as it is, beside the last document that it stood for.
      }
    }
    const isUntouched = same(draft.document, stored.document) && (!json || json.value === pretty(draft.document));
    if (isUntouched) return dropDraft(this.name);
    const work = { stored, document: draft.document, aside: draft.aside, json: json?.value, samples: this.preview?.samples };
    keepDraft(this.name, work, fitForStorage(work, this.shape));
  }

  // draw shows the text as JSON, or without one the form.
  draw(text) {
    this.json = text == null ? null : h('textarea.code.document', {
      'aria-label': 'The document as JSON', spellcheck: 'false', wrap: 'off', rows: 24, oninput: () => this.changed(),
    }, text);
    replace(this.body, this.json ?? form(this.draft, this.settings, !this.id));
    replace(this.outcome);
    update(this.modes, switcher('Edit as', ['Form', 'JSON'], this.json ? 'JSON' : 'Form', mode => this.switchTo(mode)));
    this.preview?.refresh();
  }

  switchTo(mode) {
    try {
      this.draft.document = this.read();
    } catch (failure) {
      return this.report(failure);
    }
    this.draw(mode === 'JSON' ? pretty(this.draft.document) : null);
    this.keep();
  }

  // An edit removes the test from the page, so its answer is never shown for other settings.
  async test() {
    this.report(null);
    const { element, done } = connectionTest(this.read());
    replace(this.connection, element);
    const failure = await done;
    if (!failure?.problems?.length || !element.isConnected) return;
    element.remove();
    this.report(failure);
  }

  // What was typed during a save would be neither sent nor kept.
  async save(isToStart) {
    this.body.inert = true;
    try {
      await this.#save(isToStart);
    } finally {
      this.body.inert = false;
    }
  }

  async #save(isToStart) {
    const { kind, stored, preview } = this;
    const document = this.read();
    if (!document.id) throw new Failure(400, 'it needs an id', [{ path: 'id', cause: 'is required' }]);
    this.report(null);
    // In the JSON view, desired can say what the button does.
    const andStart = isToStart || document.desired === 'started';
    // A started subscriber acknowledges messages, so only the button that says so starts one.
    if (preview && !stored.etag) document.startOnCreation = andStart && undefined;
    const details = () => andStart ? connectionTest(document).element : preview?.untried();
    const cautions = [this.sharing?.isKeptBy(this.draft) && this.sharing.caution, ...await preview?.cautions(andStart) ?? []];
    try {
      if (!await save(kind, stored, document, { cautions, details })) return;
    } catch (failure) {
      if (failure instanceof Overtaken) return this.catchUp(document, failure.current);
      throw failure;
    }
    toast(`${document.id} is ${stored.etag ? 'saved' : preview && !andStart ? 'created, and stopped until you start it' : 'created'}`);
    this.leave(document.id);
    await kinds[kind].afterSave?.();
  }

  async catchUp(document, current) {
    if (!current) {
      const createAgain = button('Create it again', () => {
        this.stored = { document: {} };
        return this.save(false).catch(failure => this.report(failure));
      });
      return replace(this.outcome, notice('bad', h('div', h('strong', `Someone deleted ${this.id}, so nothing was saved`)), createAgain));
    }
    const merged = await reconcile(this.id, this.shape, this.stored.document, document, current.document);
    if (!merged) return;
    this.stored = current;
    this.draft.document = copyOf(merged);
    this.draw(this.json && pretty(merged));
    this.changed();
    replace(this.outcome, notice('info', 'The editor now has their changes and yours. Check them, and save.'));
  }

  cancel() {
    const leave = () => this.leave(this.id);
    return readDraft(this.name) ? ask({ title: 'Discard your changes?', verb: 'Discard', danger: true, run: leave }) : leave();
  }

  leave(id) {
    const { list, pageOf } = kinds[this.kind];
    dropDraft(this.name);
    if (this.body.isConnected) location.hash = id && pageOf ? pageOf(id) : list[0];
  }

  report(failure) {
    const problems = failure?.problems ?? [];
    const unplaced = showProblems(this.body, problems);
    if (!failure) return replace(this.outcome);
    const summary = problems.length ? `${plural(problems.length, 'problem')} to correct` : sentence(failure.message);
    replace(this.outcome, notice('bad', h('div', h('strong', summary), unplaced.map(({ path, cause }) => h('p', path && [h('code', path), ' '], cause)))));
    this.body.querySelector('[aria-invalid]')?.focus();
  }
}
