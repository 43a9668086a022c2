// What a visitor does, for the browser tests. Each returns whether it could be done.

const front = () => [...document.querySelectorAll('dialog[open]')].at(-1) ?? document.body;
const visible = selector => [...front().querySelectorAll(selector)].filter(element => element.checkVisibility());

// A toast leaves by itself, and a test may stand still for longer than it stays.
if (!window.recentToasts) {
  const noteToasts = changes => recentToasts.push(...changes.flatMap(({ addedNodes }) => [...addedNodes].map(toast => toast.textContent)));
  new MutationObserver(noteToasts).observe(document.getElementById('toasts'), { childList: true });
  window.recentToasts = [];
  navigation.addEventListener('navigate', ({ hashChange, destination }) => { if (hashChange) window.movingTo = destination.url; });
  addEventListener('hashchange', ({ newURL }) => { if (newURL === window.movingTo) window.movingTo = null; });
}

// The page hears of a new address or a closed dialog a moment later. Until then the
// former page would take the next step, or answer for the one that follows it.
const isSettled = () => !window.movingTo && !document.querySelector('dialog:not([open])');

const sees = text => [document.body.innerText, ...recentToasts].some(shown => shown.includes(text));
const lacks = (...texts) => texts.every(text => !document.body.innerText.includes(text));
const has = selector => visible(selector).length > 0;
const holds = (selector, value) => visible(selector).some(control => control.value === value);
const isLoaded = () => has('h1, .empty') && !has('.loading');
const hasProblem = (path, text) => visible('.field').some(field => field.dataset.path === path && field.querySelector('.problem').innerText.includes(text));
const hasEffect = (path, text) => !has('.trying') && visible('.field').some(field => field.dataset.path === path && field.querySelector('.effect').innerText.includes(text));
const unfold = () => has('form') && [...document.querySelectorAll('form details')].every(more => more.open = true);

// Finding and clicking are one step, so that a refresh cannot come between them.
const click = (label, inRow) => press(visible('a, button, summary, label').find(element =>
  element.innerText.split('\n').includes(label) && (!inRow || element.closest('tr')?.innerText.includes(inRow))));
const clickOn = selector => press(visible(selector)[0]);

const press = control => {
  if (!control || control.disabled || control.ariaBusy) return false;
  control.scrollIntoView({ block: 'center' });
  const { x, y, width, height } = control.getClientRects()[0];
  if (!control.contains(document.elementFromPoint(x + width / 2, y + height / 2))) return false;
  recentToasts.length = 0;
  control.click();
  return true;
};

const fill = (name, value) => {
  const control = visible('input, textarea, select').find(element =>
    element.name === name || element.id === `field-${name}` || element.ariaLabel?.startsWith(name));
  if (!control) return false;
  control.focus();
  control.value = value;
  for (const type of ['input', 'change']) control.dispatchEvent(new Event(type, { bubbles: true }));
  return true;
};
