// Where one message is, by its id.
import { get, path, withQuery } from '../api.js';
import { h } from '../dom.js';
import { moment, sentence } from '../format.js';
import { empty, linkButton, notice } from '../widgets.js';
import { describeStored } from './letter.js';
import { skip } from './operations.js';

const places = {
  atBroker: ['At the broker', 'info'], inFlight: ['In flight', 'info'], parked: ['Parked', 'warn'], deadLetter: ['A dead letter', 'bad'],
  finished: ['Finished', 'good'], absent: ['No such message', 'idle'], unknown: ['Not known', 'idle'],
};

// A broker that is down takes a while to say so.
export const locate = (id, message) => get(path`subscribers/${id}/messages`, { id: message }, 60_000);

export function find(page, id) {
  const onsubmit = event => {
    event.preventDefault();
    page.filter({ id: event.target.elements.id.value.trim() });
  };
  const load = async () => page.query.get('id') && locate(id, page.query.get('id'));
  const draw = found => found
    ? describeWhereabouts(page, id, found)
    : h('.card', empty('Where is a message?', 'Give its id, which the handler gets with it and the tail shows.'));
  return [
    h('form.query', { onsubmit },
      h('input.code', { name: 'id', value: page.query.get('id'), 'aria-label': 'Message id', placeholder: 'A message’s id, such as orders/0/1500', spellcheck: 'false' }),
      h('button.primary', 'Find it')),
    page.live(load, draw),
  ];
}

export function describeWhereabouts(page, id, { id: message, place, detail, parked = [], deadLetters = [], inFlight }) {
  const [title, tone] = places[place];
  const home = path`#/subscribers/${id}`;
  return [
    notice(tone, h('div', h('strong', title), h('p', h('code', message)), h('p', `${sentence(detail)}.`)), h('.actions',
      parked.map(number => linkButton(withQuery(`${home}/parked`, { parked: number }), `Read parked message #${number}`)),
      deadLetters.map(letter => linkButton(withQuery(`${home}/dead-letters`, { letter }), `Read dead letter #${letter}`)),
      inFlight?.blocking && skip(page, id, message))),
    inFlight && h('.card.padded.stack', describeStored(inFlight, [
      ['Worker', inFlight.worker], ['Received', moment(inFlight.time)], inFlight.retryAt && ['Next', moment(inFlight.retryAt)],
    ])),
  ];
}
