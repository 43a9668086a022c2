// The frame around the pages, and which address leads to which.
import { h, replace } from './dom.js';
import { editorOf } from './editor/editor.js';
import { supported } from './json.js';
import { failed, loading, Page } from './page.js';
import { audit } from './pages/audit.js';
import { bus } from './pages/bus.js';
import { configuration, configurations } from './pages/configurations.js';
import { importFile } from './pages/import.js';
import { namespaceList } from './pages/namespaces.js';
import { overview } from './pages/overview.js';
import { subscriber } from './pages/subscriber.js';
import { workers } from './pages/workers.js';
import { arrive } from './place.js';
import { begin, homeOf, isAdmin, namespace, namespaces, role, session, signOut } from './session.js';
import { empty, linkButton, tabs } from './widgets.js';

const sections = [
  { href: '#/', label: 'Subscribers', routes: [
    [/^#\/$/, overview],
    [/^#\/new-subscriber$/, editorOf('subscriber'), 'admin'],
    [/^#\/subscribers\/([^/]+)\/edit$/, editorOf('subscriber'), 'admin'],
    [/^#\/subscribers\/([^/]+)\/(dead-letters|parked|tail|find)$/, subscriber, 'admin'],
    [/^#\/subscribers\/([^/]+)(?:\/(settings|history))?$/, subscriber],
  ] },
  { href: '#/configurations', label: 'Configurations', routes: [
    [/^#\/configurations$/, configurations],
    [/^#\/new-configuration$/, editorOf('configuration'), 'admin'],
    [/^#\/configurations\/([^/]+)\/edit$/, editorOf('configuration'), 'admin'],
    [/^#\/configurations\/([^/]+)$/, configuration],
  ] },
  { href: '#/workers', label: 'Workers', fleet: true, routes: [[/^#\/workers$/, workers]] },
  { href: '#/bus', label: 'Bus', fleet: true, routes: [
    [/^#\/bus(?:\/(clients|queues))?$/, bus],
    [/^#\/bus\/(?:new-topic|topics\/([^/]+)\/edit)$/, editorOf('topic'), 'admin'],
    [/^#\/bus\/(?:new-client|clients\/([^/]+)\/edit)$/, editorOf('client'), 'admin'],
  ] },
  { href: '#/namespaces', label: 'Namespaces', routes: [
    [/^#\/namespaces$/, namespaceList],
    [/^#\/(?:new-namespace|namespaces\/([^/]+)\/edit)$/, editorOf('namespace'), 'admin'],
  ] },
  { href: '#/import', label: 'Import', routes: [[/^#\/import$/, importFile]] },
  { href: '#/audit', label: 'Audit', admin: true, routes: [[/^#\/audit$/, audit]] },
];

const [app, top, main, gate] = ['app', 'top', 'main', 'gate'].map(id => document.getElementById(id));
let page;

const deadEnd = (title, text) => page => page.show(title, empty(title, text, linkButton('#/', 'Go to the subscribers')));

const isShown = section => (!section.admin || isAdmin()) && (!section.fleet || namespace() === 'default');

function resolve(address) {
  for (const section of sections) {
    for (const [pattern, draw, admin] of section.routes) {
      const parts = address.match(pattern)?.slice(1);
      if (!parts) continue;
      if ((admin || section.admin) && !isAdmin()) return { draw: deadEnd('Not for your role', 'This page needs the role ADMIN.') };
      if (!isShown(section)) return { draw: deadEnd('Not in this namespace', 'This page belongs to the namespace default.') };
      return { section, draw: page => draw(page, ...parts.map(part => part && decodeURIComponent(part))) };
    }
  }
  return { draw: deadEnd('Not found', 'The console has no such page.') };
}

async function visit() {
  const [address, query] = (location.hash || '#/').split(/\?(.*)/);
  const { section, draw } = resolve(address);
  const isFirst = !page;
  page?.leave();
  for (const dialog of document.querySelectorAll('dialog')) dialog.close();
  const current = page = new Page(address, query);
  const scroll = arrive(current.fullAddress);
  drawTop(section);
  replace(main, current.root);
  current.show(section?.label ?? 'Console', loading());
  if (!isFirst) main.focus({ preventScroll: true });
  scrollTo(0, 0);
  try {
    await draw(current);
    if (scroll) await current.scrollTo(scroll);
  } catch (failure) {
    current.show('Error', failed(failure, visit));
  }
}

function drawTop(current) {
  const { caller, setup } = session;
  replace(top,
    h('button.skip', { onclick: () => main.focus() }, 'Skip to the content'),
    h('a.brand', { href: '#/', title: `Version ${setup.version}` }, h('img', { src: 'console/logo.svg', alt: '', width: 24, height: 24 }), 'subfleet'),
    tabs('Sections', sections.filter(isShown).map(({ href, label }) => [href, label]), current?.href),
    h('.caller', namespaceChoice(), setup.signIn === 'none'
      ? h('span.muted', 'No authentication')
      : [h('span.who', caller.name), h('span.tag', role() ?? 'No role here'), h('button.quiet', { onclick: signOut }, 'Sign out')]));
}

function namespaceChoice() {
  const all = [...new Set([...namespaces(), namespace()])];
  const onchange = ({ target }) => location.assign(homeOf(target.value));
  return all.some(id => id !== 'default') &&
    h('select', { name: 'namespace', 'aria-label': 'Namespace', onchange }, all.map(id => h('option', { selected: id === namespace() }, id)));
}

function focusSearch(event) {
  const search = main.querySelector('input[type=search]');
  if (event.key !== '/' || !search || event.target.matches('input, textarea, select')) return;
  event.preventDefault();
  search.focus();
}

// The first click of two may move the rows or open a dialog, and the second would
// then press something that nobody chose. Only paging is meant to be repeated.
function dropSecondClick(event) {
  if (event.detail < 2 || !event.target.closest('button, a') || event.target.closest('.pager')) return;
  event.preventDefault();
  event.stopPropagation();
}

async function start() {
  try {
    await begin();
  } catch (failure) {
    return replace(gate, failed(failure, start));
  }
  replace(gate);
  app.hidden = false;
  session.onchange = visit;
  addEventListener('hashchange', visit);
  addEventListener('keydown', focusSearch);
  addEventListener('click', dropSecondClick, { capture: true });
  return visit();
}

if (supported) start();
else replace(gate, empty('This browser is too old', 'It cannot read 64-bit numbers in JSON exactly (JSON.rawJSON), so an edit could change them.'));
