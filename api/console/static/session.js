// Who is signed in. Tokens live in this tab's sessionStorage, and never in a
// cookie, which would let another site's link start a subscriber.
import { h, replace } from './dom.js';
import { draftNames, forgetDrafts } from './drafts.js';
import { sentence } from './format.js';
import { exchange, Failure } from './http.js';
import { ask, attempt, button, labelled } from './widgets.js';

// signIns counts the times that someone signed in, but not a token's renewal.
export const session = { setup: null, caller: null, signIns: 0, onchange() {} };

// The namespace is in the address, so that a link leads to the same subscriber for everyone.
export const namespaces = () => [...session.caller.role ? ['default'] : [], ...Object.keys(session.caller.namespaces ?? {}).sort()];
export const namespace = () => new URLSearchParams(location.search).get('namespace') ?? namespaces()[0];
export const homeOf = id => `?namespace=${encodeURIComponent(id)}#/`;
export const role = () => namespace() === 'default' ? session.caller.role : session.caller.namespaces?.[namespace()];
export const isAdmin = () => role() === 'ADMIN';
export const mayOperate = () => isAdmin() || role() === 'USER';

const stored = name => JSON.parse(sessionStorage.getItem(name));
const store = (name, value) => sessionStorage.setItem(name, JSON.stringify(value));
const bearer = tokens => tokens ? { Authorization: `Bearer ${tokens.token}` } : {};

export const credentials = () => bearer(stored('tokens'));

// begin resolves once someone is signed in.
export async function begin() {
  session.setup = (await exchange('GET', 'console/setup.json')).body;
  const answer = new URLSearchParams(location.search);
  if (answer.has('state')) return finishCodeFlow(answer).catch(askForSignIn);
  if (session.setup.signIn !== 'none' && !stored('tokens')) return askForSignIn();
  return adopt(stored('tokens')).catch(failure => {
    if (failure.status !== 401 && failure.status !== 403) throw failure;
    return renew(credentials(), failure);
  });
}

export function signOut() {
  const leave = () => {
    forgetDrafts();
    sessionStorage.clear();
    location.reload();
  };
  if (!draftNames().length) return leave();
  const keep = () => {
    sessionStorage.removeItem('tokens');
    askForSignIn();
  };
  return ask({
    title: 'Sign out, and lose unsaved work?', text: `You have not saved ${draftNames().join(', or ')}.`, verb: 'Discard and sign out', danger: true,
    fields: button('Keep it, and use another token', keep), run: leave,
  });
}

export const refreshCaller = () => adopt(stored('tokens'));

async function adopt(tokens) {
  const { body: caller } = await exchange('GET', 'ambss/v1/me', { headers: bearer(tokens) });
  store('tokens', tokens);
  const changed = session.caller && JSON.stringify(session.caller) !== JSON.stringify(caller);
  session.caller = caller;
  if (!changed) return;
  session.signIns++;
  session.onchange();
}

let renewal;

// renew resolves once there is a token other than the one that was refused.
// Requests wait for it.
export async function renew(refused, failure) {
  if (refused.Authorization !== credentials().Authorization) return;
  await (renewal ??= refresh(failure).finally(() => { renewal = null; }));
}

async function refresh(failure) {
  const refreshToken = stored('tokens')?.refreshToken;
  if (!refreshToken) return askForSignIn(failure);
  try {
    await redeem({ refreshToken });
  } catch (refusal) {
    if (refusal.isOutage) throw refusal;
    await askForSignIn(failure);
  }
}

async function redeem(grant) {
  await adopt((await exchange('POST', 'console/token', { body: grant })).body);
}

async function beginCodeFlow() {
  const { url, state, verifier } = (await exchange('POST', 'console/sign-in')).body;
  store('attempt', { state, verifier, page: location.search + location.hash });
  location.assign(url);
}

async function finishCodeFlow(answer) {
  const begun = stored('attempt');
  sessionStorage.removeItem('attempt');
  history.replaceState(null, '', location.pathname + (begun?.page ?? ''));
  if (begun?.state !== answer.get('state')) throw new Failure(401, 'this sign-in was not begun in this tab; try again');
  if (answer.has('error')) throw new Failure(401, `the issuer refused: ${answer.get('error_description') ?? answer.get('error')}`);
  await redeem({ code: answer.get('code'), verifier: begun.verifier });
}

function askForSignIn(failure) {
  const [app, gate] = ['app', 'gate'].map(id => document.getElementById(id));
  // An open dialog would make the form inert.
  for (const dialog of document.querySelectorAll('dialog')) dialog.close();
  app.hidden = true;
  return new Promise(resolve => {
    const hasIssuer = session.setup.signIn === 'oidc';
    const error = h('p.problem', { role: 'alert' }, sentence(failure?.message));
    const show = refusal => replace(error, sentence(refusal.message));
    const input = h('input', { name: 'token', type: 'password', autocomplete: 'off', required: true });
    const submit = h(hasIssuer ? 'button' : 'button.primary', 'Sign in');
    const paste = async () => {
      const token = input.value.trim().replace(/^Bearer\s+/i, '');
      if (!/^[\w.=-]+$/.test(token)) throw new Failure(400, 'that is not a token: a JWT is three parts with dots between them');
      await adopt({ token });
      session.signIns++;
      replace(gate);
      app.hidden = false;
      resolve();
    };
    replace(gate, h('form.card.gate', { onsubmit: event => { event.preventDefault(); attempt(submit, paste, show); } },
      h('img', { src: 'console/logo.svg', alt: '', width: 44, height: 44 }),
      h('h1', session.caller ? 'Sign in again' : 'Sign in to subfleet'),
      error,
      hasIssuer && [
        h('button.primary', { type: 'button', onclick: event => attempt(event.currentTarget, beginCodeFlow, show) }, 'Continue with single sign-on'),
        h('p.muted', 'or'),
      ],
      labelled('Paste a token', input, 'As for the command line. It stays in this tab.'),
      submit));
    gate.querySelector('button[type], input').focus();
  });
}
