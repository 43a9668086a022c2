// Creating and editing a subscriber or a configuration, as a form or as JSON.
import { get, getSettings, path, post, request } from '../api.js';
import { h, replace, update } from '../dom.js';
import { plural, sentence } from '../format.js';
import { parseObject, pretty } from '../json.js';
import { namespace } from '../session.js';
import { ask, attempt, crumb, heading, linkButton, notice, switcher, toast } from '../widgets.js';
import { Draft } from './draft.js';
import { form, showProblems } from './form.js';

export const editSubscriber = (page, id) => edit(page, 'subscriber', id);
export const editConfiguration = (page, id) => edit(page, 'configuration', id);

async function edit(page, kind, id) {
  const isSubscriber = kind === 'subscriber';
  const source = id ?? page.query.get('copy');
  const [settings, configurations, referenced, read] = await Promise.all([
    getSettings(),
    isSubscriber ? get('configurations') : [],
    isSubscriber && source ? get(path`subscribers/${source}/configurations`) : [],
    source && request('GET', path`${kind}s/${source}`, { query: isSubscriber ? { resolved: 'false' } : {} }),
  ]);
  const { state, ...written } = read?.body ?? { id: '', ...isSubscriber && { config: {} } };
  if (!id) written.id = '';
  // A shared configuration is in no list of this namespace, and goes by its whole reference.
  const shared = referenced.filter(found => found.sharedWith && namespace() !== 'default').map(found => [`/namespaces/default/configurations/${found.id}`, found]);
  const draft = new Draft(written, isSubscriber, new Map([...configurations.map(found => [found.id, found]), ...shared]));
  const editor = new Editor(page, { kind, id, draft, settings, etag: read?.headers.get('ETag') });
  editor.show();
  document.getElementById(`section-${page.query.get('section')}`)?.scrollIntoView();
}

class Editor {
  body = h('div');
  modes = h('div');
  outcome = h('.outcome', { 'aria-live': 'polite' });
  // json is the text area while the document is edited as JSON.
  json = null;

  constructor(page, subject) {
    Object.assign(this, { page, ...subject });
    const unchanged = this.text();
    page.hasEdits = () => this.text() !== unchanged;
  }

  text() { return this.json?.value ?? pretty(this.draft.document); }

  show() {
    const { page, kind, id, draft } = this;
    const back = id ? path`#/${kind}s/${id}` : draft.isSubscriber ? '#/' : '#/configurations';
    const run = work => event => attempt(event.currentTarget, work, failure => this.report(failure));
    const title = id ? `Edit ${id}` : `New ${kind}`;
    this.switchTo('Form');
    page.root.classList.add('editor');
    page.show(title, crumb(back, id ?? sentence(`${kind}s`)), heading(title, this.modes), this.body,
      h('.dock', this.outcome, h('.actions',
        h('button.primary', { onclick: run(() => this.save()) }, id ? 'Save' : 'Create'),
        draft.isSubscriber && h('button', { onclick: run(() => this.test()) }, 'Test connection'),
        linkButton(back, 'Cancel', '.quiet'))));
  }

  switchTo(mode) {
    try {
      this.draft.document = parseObject(this.text());
    } catch (failure) {
      return this.report(failure);
    }
    this.json = mode === 'JSON' ? h('textarea.code.document', { 'aria-label': 'The document as JSON', spellcheck: 'false', wrap: 'off', rows: 24 }, pretty(this.draft.document)) : null;
    replace(this.body, this.json ?? form(this.draft, this.settings, !this.id));
    replace(this.outcome);
    update(this.modes, switcher('Edit as', ['Form', 'JSON'], mode, mode => this.switchTo(mode)));
  }

  async test() {
    this.report(null);
    replace(this.outcome, notice('info', 'A worker is connecting to the broker…'));
    const { connection, warnings = [] } = await post('subscribers/validate', this.text(), { connect: true });
    replace(this.outcome, ...warnings.map(({ message }) => notice('warn', sentence(message))), connection.error
      ? notice('bad', h('div', h('strong', 'The connection failed'), h('p', sentence(connection.error))))
      : notice('good', h('div', h('strong', 'The settings are valid, and a worker reached the broker'), connection.position && h('p', `Starting position: ${connection.position}`))));
  }

  async save() {
    const { kind, id } = this;
    if (!id) {
      const { headers } = await request('POST', `${kind}s`, { body: this.text() });
      return this.leave(decodeURIComponent(headers.get('Location').split('/').at(-1)), 'created');
    }
    const put = async restart => {
      await request('PUT', path`${kind}s/${id}`, { body: this.text(), etag: this.etag, query: { restart } });
      this.leave(id, 'saved');
    };
    // A started subscriber is refused before its document is looked at.
    if (this.draft.isSubscriber) await post('subscribers/validate', { id, ...parseObject(this.text()) });
    this.report(null);
    try {
      await put(false);
    } catch (failure) {
      if (failure.status !== 405) throw failure;
      await ask({
        title: 'Restart to apply the edit?', verb: 'Save and restart',
        text: this.draft.isSubscriber
          ? `${id} is started. It finishes the calls that it has begun, and starts again with these settings.`
          : 'Started subscribers use this configuration. They restart in turn, and the edit halts if one of them does not come back.',
        run: () => put(true).catch(failure => this.report(failure)),
      });
    }
  }

  leave(id, outcome) {
    this.page.hasEdits = () => false;
    toast(`${id} is ${outcome}`);
    location.hash = path`#/${this.kind}s/${id}`;
  }

  report(failure) {
    const problems = failure?.problems ?? [];
    const unplaced = showProblems(this.body, problems);
    if (!failure) return replace(this.outcome);
    const summary = failure.status === 412
      ? 'Someone changed this since you opened it, so nothing was saved. Copy your edits from the JSON view, and reload the page.'
      : problems.length ? `${plural(problems.length, 'problem')} to correct` : sentence(failure.message);
    replace(this.outcome, notice('bad', h('div', h('strong', summary), unplaced.map(({ path, cause }) => h('p', path && [h('code', path), ' '], cause)))));
    this.body.querySelector('[aria-invalid]')?.focus();
  }
}
