// What the pages are built from.
import { h, replace } from './dom.js';
import { sentence, timeZone } from './format.js';
import { lastAddressOf, returnTo } from './place.js';

const tones = {
  failed: 'bad', stalled: 'bad', retrying: 'warn', pending: 'warn', starting: 'info', stopping: 'info', running: 'good',
  active: 'good', draining: 'info', done: 'good', create: 'good', update: 'info', inherit: 'info', delete: 'bad',
};

export const toneOf = word => Object.hasOwn(tones, word) ? tones[word] : 'idle';
export const badge = (word, tone = toneOf(word)) => h(`span.badge.${tone}`, word);

export const heading = (title, ...actions) => h('.heading', h('h1', title), h('.actions', actions));
export const linkButton = (href, label, kind = '') => h(`a.button${kind}`, { href }, label);
export const empty = (title, text, ...actions) => h('.empty', h('h2', title), h('p', text), actions.some(Boolean) && h('.actions', actions));
export const notice = (tone, ...content) => h(`.notice.${tone}`, ...content);

// crumb leads back to a page as it was left.
export function crumb(path, label) {
  const onclick = event => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    returnTo(path);
  };
  return h('a.crumb', { href: lastAddressOf(path), onclick }, `← ${label}`);
}

export function card(title, actions, ...content) {
  return h('section.card', h('header', h('h2', title), h('.actions', actions)), content);
}

export function tabs(label, links, current) {
  return h('nav.tabs', { 'aria-label': label }, links.filter(Boolean).map(([href, text]) => h('a', { href, 'aria-current': href === current && 'page' }, text)));
}

// switcher is a row of buttons of which one is pressed.
export function switcher(label, options, current, choose) {
  return h('.switcher', { role: 'group', 'aria-label': label }, options.map(option =>
    h('button', { type: 'button', 'aria-pressed': String(option === current), onclick: () => choose(option) }, option)));
}

// table takes columns as {title, cell, kind}; kind is a class, such as number.
export function table(columns, rows, keyOf) {
  const shown = columns.filter(Boolean);
  return h('table',
    h('thead', h('tr', shown.map(({ title, kind }) => h('th', { scope: 'col', class: kind }, title || h('span.unseen', 'Actions'))))),
    h('tbody', rows.map(row => h('tr', { 'data-key': keyOf?.(row) },
      shown.map(({ title, cell, kind }) => h('td', { class: kind, 'data-title': typeof title === 'string' && title }, [cell(row)]))))));
}

export const facts = pairs => h('dl.facts', pairs.filter(Boolean).map(([name, value]) => h('div', h('dt', name), h('dd', [value]))));

export function differenceList(differences) {
  const side = (tag, value) => value !== undefined && h(tag, JSON.stringify(value));
  return h('ul.differences', differences.map(({ path, before, after, inherited }) => {
    // Only a masked secret can change and look the same.
    const change = JSON.stringify(before) === JSON.stringify(after)
      ? [side('span', after), ' ', h('span.tag', 'secret changed')]
      : [side('del', before), ' ', side('ins', after)];
    return h('li', h('span', path), ' ', change, inherited && [' ', h('span.tag', 'inherited')]);
  }));
}

export const labelled = (label, control, hint) => h('label.field', h('span.name', label), control, hint && h('span.hint', hint));

export function checkbox(name, label, hint, attributes) {
  return h('label.check', h('input', { type: 'checkbox', name, ...attributes }), h('span', label, hint && h('span.hint', hint)));
}

// timeField takes a time in the browser's zone. It calls choose with that time in RFC 3339, or null.
export function timeField(label, name, time, choose, attributes) {
  const date = new Date(time ?? NaN);
  const value = date.toJSON() && new Date(date - date.getTimezoneOffset() * 60_000).toJSON().slice(0, 19);
  const onchange = ({ target }) => choose(new Date(target.value).toJSON());
  return labelled([label, h('span.muted', ` (${timeZone()})`)], h('input', { type: 'datetime-local', name, value, step: 1, max: '9999-12-31T23:59', onchange, ...attributes }));
}

// searchBox calls search once typing pauses.
export function searchBox(label, value, search) {
  let timer;
  const oninput = ({ target }) => {
    clearTimeout(timer);
    timer = setTimeout(() => target.isConnected && search(target.value.trim()), 200);
  };
  return h('input.search', { type: 'search', placeholder: label, 'aria-label': label, value, oninput, spellcheck: 'false' });
}

// pager moves through a list whose pages each name the next.
export function pager(page, next) {
  const after = page.query.get('after');
  return (after || next) && h('.pager',
    h('button', { disabled: !after, onclick: () => page.filter({ after: null }) }, 'First page'),
    h('button', { disabled: !next, onclick: () => page.filter({ after: next }) }, 'Next page'));
}

export function toast(text, tone = 'good') {
  const note = h(`.toast.${tone}`, h('span', text), h('button.quiet', { 'aria-label': 'Dismiss', onclick: () => note.remove() }, '×'));
  document.querySelector('.toast:not(.bad)')?.remove();
  document.getElementById('toasts').append(note);
  setTimeout(() => note.remove(), tone === 'bad' ? 20_000 : 5000);
}

export const toastFailure = failure => toast(sentence(failure.message), 'bad');

// attempt runs a control's work once at a time. The control is marked and not
// disabled, which would take the focus from it.
export async function attempt(control, work, report = toastFailure) {
  if (control.hasAttribute('aria-busy')) return;
  control.setAttribute('aria-busy', 'true');
  try {
    await work();
  } catch (failure) {
    report(failure);
  } finally {
    control.removeAttribute('aria-busy');
  }
}

export function button(label, work, kind = '') {
  return h(`button${kind}`, { type: 'button', 'data-key': label, onclick: event => attempt(event.currentTarget, work) }, label);
}

// unavailable stands for a button that cannot be used now. It is not disabled, so
// that a finger or a keyboard can ask for the cause too.
export function unavailable(label, cause) {
  return h('button', { type: 'button', 'aria-disabled': 'true', title: cause, onclick: () => toast(cause, 'info') }, label);
}

// open shows a modal dialog, which is removed when it closes.
export function open(title, content, kind = '') {
  const dialog = h(`dialog${kind}`, { 'aria-label': title, onclose: () => dialog.remove() },
    h('header', h('h2', title), h('button.quiet', { 'aria-label': 'Close', onclick: () => dialog.close() }, '×')), content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

// ask has an action confirmed. run gets the fields of the form, and its failure
// is shown in the dialog. The promise ends when the dialog closes.
export function ask({ title, text, fields, verb, danger, run }) {
  const error = h('p.problem', { role: 'alert' });
  const submit = h(danger ? 'button.danger' : 'button.primary', verb);
  const cancel = h('button', { type: 'button', onclick: () => dialog.close() }, 'Cancel');
  const form = h('form.stack', {
    onsubmit(event) {
      event.preventDefault();
      attempt(submit, async () => {
        await run(Object.fromEntries(new FormData(form)));
        dialog.close();
      }, failure => dialog.open ? replace(error, sentence(failure.message)) : toastFailure(failure));
    },
  }, text && h('p', text), fields, error, h('.actions.end', cancel, submit));
  const dialog = open(title, form);
  (form.querySelector('input:not([type=checkbox]), select') ?? (danger ? cancel : submit)).focus();
  return new Promise(resolve => dialog.addEventListener('close', resolve));
}
