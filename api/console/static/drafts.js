// Unsaved work. A draft outlasts a visit to another page and a new sign-in. All of
// it is kept in memory. A browser may write sessionStorage to disk, so that gets
// only the part that holds no secret, which also outlasts a reload.
import { h } from './dom.js';
import { parse } from './json.js';
import { namespace } from './session.js';
import { button, notice } from './widgets.js';

const drafts = new Map();
const keyOf = name => `draft:${namespace()}:${name}`;

// keepDraft takes a name for people, such as "the subscriber orders". Leave out
// withoutSecrets if the value may have secrets anywhere, as a file or a payload may.
export function keepDraft(name, value, withoutSecrets) {
  drafts.set(keyOf(name), { name, value });
  try {
    if (withoutSecrets === undefined) sessionStorage.removeItem(keyOf(name));
    else sessionStorage.setItem(keyOf(name), JSON.stringify(withoutSecrets));
  } catch {
    // The storage is full. An older copy must not come back in place of this one.
    sessionStorage.removeItem(keyOf(name));
  }
}

// readDraft returns the value that was kept, after a reload the one without secrets, or null.
export const readDraft = name => drafts.get(keyOf(name))?.value ?? parse(sessionStorage.getItem(keyOf(name)) ?? 'null');

export function dropDraft(name) {
  drafts.delete(keyOf(name));
  sessionStorage.removeItem(keyOf(name));
}

export const draftNames = () => [...drafts.values()].map(({ name }) => name);
export const forgetDrafts = () => drafts.clear();

// restoredNotice says that a form shows a draft, and offers to drop that and start again.
export function restoredNotice(name, startAgain, detail) {
  return notice('info', h('div', h('strong', 'Your unsaved work is back'), detail && h('p', detail)), button('Discard it', () => {
    dropDraft(name);
    return startAgain();
  }));
}

// Closing the tab loses every draft. Browsers ask only someone who has used the page.
addEventListener('beforeunload', event => drafts.size > 0 && navigator.userActivation.hasBeenActive && event.preventDefault());
