// Keeping the visitor's place. The address holds the filters, the page of a list
// and an open item. Going back to an address also brings back how far it was scrolled.

const lastAddresses = new Map();
const scrolls = new Map();
let returning = false;

history.scrollRestoration = 'manual';
addEventListener('beforeunload', () => history.replaceState({ ...history.state, scroll: scrollY }, ''));

// lastAddressOf gives a page's address with the query that it had when it was left.
export const lastAddressOf = path => lastAddresses.get(path) ?? path;

// returnTo goes to a page as it was left.
export function returnTo(path) {
  returning = true;
  location.hash = lastAddressOf(path);
}

export function notePlace(path, address) {
  lastAddresses.set(path, address);
  scrolls.set(address, scrollY);
}

// arrive returns how far to scroll at a new address. Only an entry of the history
// that was visited before has a state.
export function arrive(address) {
  const scroll = returning || history.state ? scrolls.get(address) ?? history.state?.scroll : 0;
  returning = false;
  history.replaceState({}, '');
  return scroll;
}

// moveTo changes the address as a step that Back undoes. The letters that are
// typed into one search box make a single step.
export function moveTo(address, names) {
  const typedInto = document.activeElement?.type === 'search' ? names.join() : null;
  if (typedInto && history.state?.typedInto === typedInto) history.replaceState({ typedInto }, '', address);
  else history.pushState({ typedInto }, '', address);
}
