// Real messages beside the form, and what the subscriber being edited makes of each.
import { post } from '../api.js';
import { h, replace, update } from '../dom.js';
import { plural, sentence } from '../format.js';
import { valueAt } from '../json.js';
import { button, notice } from '../widgets.js';
import { showEffects, showProblems } from './notes.js';
import { resultOf } from './result.js';
import { sourceOf, sources } from './samples.js';
import { effectsOf, summaryOf, warningOf } from './tally.js';

const pauseInTyping = 200;
const mostSamples = 100;

export class Preview {
  // samples are {messages, source}. source is the broker's settings, if they were peeked.
  samples = { messages: [] };
  status = h('.stack', { role: 'status' });
  list = h('.results');
  // shortcut leads from the foot of a narrow page to the messages.
  shortcut = h('button.link.shortcut', { onclick: () => this.element.focus() });
  // trial is the answer about the editor as it is now, and null while there is none.
  #trial = null;
  // rows holds the element that shows each message.
  #rows = new Map();
  #edits = 0;
  #timer;
  #running;

  constructor(editor) {
    this.editor = editor;
    this.element = h('aside.card.padded.stack.preview', { 'aria-label': 'Messages', tabindex: -1 },
      h('h2', 'Messages'), sources(editor, { peeked: (messages, source) => this.#use({ messages, source }), pasted: messages => this.#add(messages) }),
      this.status, this.list);
  }

  restore(samples) { this.samples = samples ?? this.samples; }

  #add(messages) {
    if (this.samples.messages.length + messages.length > mostSamples) throw new Error(`at most ${mostSamples} messages can be tried at once; remove some`);
    this.#use({ ...this.samples, messages: [...messages, ...this.samples.messages] });
  }

  #remove(isRemoved) {
    const messages = this.samples.messages.filter(message => !isRemoved(message));
    for (const [message, row] of this.#rows) if (isRemoved(message)) row.remove();
    this.#use({ messages, source: messages.length ? this.samples.source : undefined });
    // The button that had the focus is gone.
    this.element.focus({ preventScroll: true });
  }

  #use(samples) {
    this.samples = samples;
    this.editor.keep();
    this.refresh(0);
  }

  // refresh marks what is shown as out of date at once, and asks again when typing pauses.
  refresh(delay = pauseInTyping) {
    this.#edits++;
    this.#trial = null;
    clearTimeout(this.#timer);
    if (!this.samples.messages.length) return this.#show({ results: [] });
    this.#markStale(true);
    this.shortcut.textContent = 'Trying…';
    update(this.status, h('p.tally.muted', 'Trying…'));
    this.#timer = setTimeout(() => this.#settle(), delay);
  }

  // #settle ends once the answer is about the latest edit. One request is under way at a time.
  #settle() {
    clearTimeout(this.#timer);
    return this.#running ??= this.#askUntilCurrent().finally(() => { this.#running = null; });
  }

  async #askUntilCurrent() {
    while (!this.#trial && this.element.isConnected) {
      const asked = this.#edits;
      const trial = await this.#ask();
      if (asked === this.#edits) this.#show(trial);
    }
  }

  async #ask() {
    const { messages } = this.samples;
    try {
      const subscriber = this.editor.read();
      return { subscriber, ...await post('subscribers/try', { subscriber, messages, partial: true }) };
    } catch (failure) {
      return { failure, results: messages.map(message => ({ message })) };
    }
  }

  #markStale(isStale) {
    this.list.classList.toggle('stale', isStale);
    this.editor.body.classList.toggle('trying', isStale);
    if (isStale) for (const send of this.list.querySelectorAll('.send')) send.disabled = true;
  }

  #show(trial) {
    const { subscriber, results, problems = [], failure } = this.#trial = trial;
    const { body, draft } = this.editor;
    const { messages } = this.samples;
    this.#markStale(false);
    // A field that is still empty is work to come, and no mistake.
    const isGiven = ({ path = '' }) => valueAt(subscriber, path.split('[')[0].split('.')) != null;
    const unplaced = subscriber ? [...showProblems(body, problems.filter(isGiven)), ...problems.filter(problem => !isGiven(problem))] : [];
    const isSet = name => draft.get(['config', 'delivery', name]) ?? draft.inherited(['config', 'delivery', name]);
    showEffects(body, effectsOf(results, isSet));
    const summary = failure ? 'These could not be tried' : summaryOf(results);
    this.shortcut.textContent = summary || 'Try it on messages';
    update(this.list, results.map((result, i) => resultOf(result, { subscriber: !problems.length && subscriber, remove: () => this.#remove(other => other === messages[i]) })));
    this.#rows = new Map(results.map((_, i) => [messages[i], this.list.children[i]]));
    if (!results.length) return replace(this.status, h('p.muted', 'Peek at the broker, or paste a message, to see what becomes of it as you type. That acknowledges nothing, and calls no handler.'));
    update(this.status,
      h('p.tally', summary, button('Clear', () => this.#remove(() => true), '.link')),
      failure && notice('bad', h('div', sentence(failure.message)), button('Try again', () => this.refresh(0))),
      warningOf(results) && notice('warn', warningOf(results)),
      this.#otherSource() && notice('idle', this.#otherSource()),
      unplaced.length > 0 && h('.hint', `${plural(unplaced.length, 'setting')} still to give or correct:`,
        unplaced.map(({ path, cause }) => h('p', h('code', path), ' ', cause))));
  }

  // #otherSource is a sentence if the samples may not be what the subscriber would read.
  #otherSource() {
    const subscriber = this.#trial?.subscriber;
    return subscriber && this.samples.source && this.samples.source !== sourceOf(subscriber) &&
      'The broker’s settings have changed since the samples were read. Peek again to see what they lead to.';
  }

  // untried is a notice if the filter has changed, and no message has been through it.
  untried() {
    const [before, now] = [this.editor.stored, this.editor.draft].map(({ document }) => valueAt(document, ['config', 'delivery', 'filter']));
    return now && now !== before && !this.samples.messages.length && notice('warn', 'The new filter has not been tried on any message. What it drops is acknowledged.');
  }

  // cautions are what to tell the user before the subscriber is saved.
  async cautions(starts) {
    await this.#settle();
    const { results = [], failure } = this.#trial ?? {};
    const acknowledges = 'Once it runs, it acknowledges every message that it delivers or that its filter drops.';
    if (failure) return [`The samples could not be tried: ${failure.message}.`, starts && acknowledges];
    if (!starts) return [warningOf(results)];
    return [warningOf(results), results.length ? `Of the samples, ${summaryOf(results)}.` : 'It has not been tried on any message.', this.#otherSource(), acknowledges];
  }
}
