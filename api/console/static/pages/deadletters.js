// A subscriber's dead letters by cause, and their redrives.
import { get, getPage, path, post, request } from '../api.js';
import { h } from '../dom.js';
import { ago, count, plural, sentence } from '../format.js';
import { ask, badge, button, card, empty, labelled, pager, searchBox, table, toast } from '../widgets.js';
import { bodyPreview, openLetter, shown } from './letter.js';
import { correct } from './resend.js';

export function deadLetters(page, id) {
  const route = path`subscribers/${id}/dead-letters`;
  const showCorrection = page.dialog('correct', async number => correct(page, id, await get(route + path`/${number}`)));
  const showLetter = page.dialog('letter', number => openLetter(page, id, number, showCorrection));
  const load = async () => {
    const [cause, text, after] = ['cause', 'text', 'after'].map(name => page.query.get(name) ?? undefined);
    const [causes, letters] = await Promise.all([
      request('GET', `${route}/causes`, { query: { search: text } }), getPage(route, { cause, search: text, after, limit: 25 }),
    ]);
    return { cause, text, causes: causes.body, letters };
  };
  const draw = ({ cause, text, causes, letters }) => {
    if (!causes.length) {
      return h('.card', text ? empty('No dead letter matches', 'The search minds case, and takes a message id whole.') : empty('No dead letters', 'A message that is given up will be kept here.'));
    }
    // What arrives after this page was drawn has not been seen, and is spared.
    const until = new Date(Math.max(...causes.map(({ last }) => Date.parse(last))) + 1).toISOString();
    const all = causes.reduce((sum, row) => sum + row.count, 0);
    const actions = (n, cause, suffix = '') => {
      const selection = { n, filter: { cause, search: text, until } };
      return [button(`Redrive${suffix}`, () => redrive(page, route, selection), suffix ? '.primary' : '.small'),
        button(`Purge${suffix}`, () => purge(page, route, selection), suffix ? '' : '.small')];
    };
    return [
      card(`${plural(all, 'dead letter')}${text ? ' found' : ''}`, actions(all, undefined, text ? ' these' : ' all'), table([
        { title: 'Cause', kind: 'wide', cell: row => h('button.link', {
          'aria-pressed': String(row.cause === cause), onclick: () => page.filter({ cause: row.cause === cause ? null : row.cause }),
        }, row.cause) },
        { title: 'Count', kind: 'number', cell: row => count(row.count) },
        { title: 'First', kind: 'number', cell: ({ first }) => ago(first) },
        { title: 'Last', kind: 'number', cell: ({ last }) => ago(last) },
        { title: '', kind: 'controls', cell: row => actions(row.count, row.cause) },
      ], causes, row => row.cause)),
      card(cause ?? 'Oldest first', cause && button('Show every cause', () => page.filter({ cause: null }), '.small'), list(letters.items, showLetter)),
      pager(page, letters.next),
    ];
  };
  return [
    redrives(page, id),
    searchBox('Search in bodies, keys and ids', page.query.get('text'), text => page.filter({ text })),
    page.live(load, draw, 10),
  ];
}

function list(letters, showLetter) {
  return table([
    { title: 'Letter', kind: 'tight', cell: ({ id }) => button(`#${id}`, () => showLetter(id), '.link') },
    { title: 'Given up', kind: 'tight', cell: ({ time }) => ago(time) },
    { title: 'Key', cell: letter => h('code.clamp', shown(letter, 'key')?.slice(0, 100)) },
    { title: 'Body', kind: 'wide', cell: bodyPreview },
    { title: 'Answer', kind: 'wide', cell: ({ detail, cause }) => h('.clamp', (detail || cause).slice(0, 300)) },
  ], letters, ({ id }) => id);
}

function scope({ n, filter: { cause, search: text } }) {
  return [plural(n, 'dead letter'), cause && [' with the cause ', h('b', cause)], text && [', holding ', h('code', text)]];
}

function redrive(page, route, selection) {
  return ask({
    title: 'Redrive dead letters', verb: 'Redrive',
    text: ['This hands ', scope(selection), ' to the handler again. A letter is removed only after it succeeds.'],
    fields: labelled('Messages a second', h('input', { name: 'rate', type: 'number', min: 0.001, step: 'any', placeholder: 'No limit' })),
    async run({ rate }) {
      const { total } = await post(`${route}/redrive`, { filter: selection.filter, rate: Number(rate) });
      await page.refresh();
      if (!total) throw new Error('none of them was redriven: a running redrive has them, or they are gone');
      if (total < selection.n) toast(`Only ${count(total)} of ${count(selection.n)} are redriven; a running redrive has the others, or they are gone`, 'warn');
    },
  });
}

function purge(page, route, selection) {
  return ask({
    title: 'Purge dead letters?', verb: 'Purge', danger: true,
    text: ['This deletes ', scope(selection), ' for good.'],
    async run() {
      const { body } = await request('DELETE', route, { query: selection.filter });
      toast(`${plural(body.deleted, 'dead letter')} deleted${body.spared ? `; ${body.spared} spared, which a running redrive has` : ''}`);
      await page.refresh();
    },
  });
}

function redrives(page, id) {
  const route = path`subscribers/${id}/redrives`;
  let running = 0;
  // One that found nothing to deliver is of no interest.
  return page.live(async () => (await get(route, { limit: 20 })).filter(({ total }) => total > 0), found => {
    const stillRunning = found.filter(({ status }) => status === 'running');
    if (stillRunning.length < running) page.refresh();
    running = stillRunning.length;
    const cancel = redrive => button('Cancel', () => post(`${route}/${redrive.id}/cancel`).then(() => page.refresh()), '.small');
    return found.length > 0 && card('Redrives', null, table([
      { title: 'Begun', kind: 'tight', cell: ({ createdAt }) => ago(createdAt) },
      { title: 'Status', cell: ({ status, failed }) => badge(status, status === 'done' && failed ? 'warn' : undefined) },
      { title: 'Progress', kind: 'wide', cell: progress },
      { title: '', kind: 'controls', cell: redrive => redrive.status === 'running' && cancel(redrive) },
    ], found.filter((redrive, i) => i < 3 || redrive.status === 'running'), redrive => redrive.id));
  }, 1);
}

function progress({ total, succeeded, filtered, failed, waiting, letter, answer }) {
  return [
    h('progress', { max: total, value: succeeded + failed, 'aria-label': 'Progress' }),
    h('.hint', letter && `Letter #${letter}, corrected: `, `${count(succeeded - filtered)} of ${count(total)} delivered`,
      filtered > 0 && `, ${count(filtered)} dropped by the filter`, failed > 0 && `, ${count(failed)} failed again`, waiting && `. ${sentence(waiting)}.`),
    answer && h('.hint.answer', answer),
  ];
}
