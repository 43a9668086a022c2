// Having a worker reach the broker with an unsaved subscriber.
import { post } from '../api.js';
import { h, replace } from '../dom.js';
import { sentence } from '../format.js';
import { notice } from '../widgets.js';

// connectionTest returns an element that fills itself in, so that a broker that is
// down holds nothing up. done ends with the request's failure, if it has one.
export function connectionTest(document) {
  const element = h('.stack', { 'aria-live': 'polite' }, notice('info', 'A worker is connecting to the broker…'));
  const done = post('subscribers/validate', document, { connect: true }).then(({ connection }) => replace(element, outcomeOf(connection)), failure => {
    replace(element, outcomeOf({ error: failure.message }));
    return failure;
  });
  return { element, done };
}

function outcomeOf({ error, position }) {
  return error
    ? notice('bad', h('div', h('strong', 'The connection failed'), h('p', sentence(error))))
    : notice('good', h('div', h('strong', 'The settings are valid, and a worker reached the broker'), position && h('p', `Starting position: ${position}`)));
}
