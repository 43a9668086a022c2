// Choosing several subscribers of a list, to start or stop them together.
import { h } from '../dom.js';
import { count } from '../format.js';
import { button } from '../widgets.js';
import { startEach, stopEach } from './operations.js';

export class Selection {
  #ids = new Set();
  #rows = [];

  constructor(page) { this.page = page; }

  // keepTo drops what the list no longer shows, so that no action reaches a row out of sight.
  keepTo(rows) {
    this.#rows = rows;
    this.#ids = new Set(this.#chosen.map(({ id }) => id));
  }

  get #chosen() { return this.#rows.filter(({ id }) => this.#ids.has(id)); }

  #choose(rows, isChosen) {
    for (const { id } of rows) this.#ids[isChosen ? 'add' : 'delete'](id);
    this.page.redraw();
  }

  #box(label, rows) {
    const onchange = ({ target }) => this.#choose(rows, target.checked);
    return h('input', { type: 'checkbox', 'aria-label': label, checked: rows.every(({ id }) => this.#ids.has(id)), onchange });
  }

  get column() {
    return { title: this.#box('Select all on this page', this.#rows), kind: 'select', cell: row => this.#box(`Select ${row.id}`, [row]) };
  }

  get bar() {
    const ids = isStarted => this.#chosen.filter(({ started }) => started === isStarted).map(({ id }) => id);
    const [stopped, started] = [ids(false), ids(true)];
    return this.#ids.size > 0 && h('.card.selection', h('b', `${count(this.#ids.size)} selected`),
      stopped.length > 0 && button(`Start ${stopped.length}`, () => startEach(this.page, stopped)),
      started.length > 0 && button(`Stop ${started.length}`, () => stopEach(this.page, started)),
      this.#ids.size < this.#rows.length && button('Select all', () => this.#choose(this.#rows, true), '.quiet'),
      button('Clear', () => this.#choose(this.#rows, false), '.quiet'));
  }
}
