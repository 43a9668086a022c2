package spec

import (
	"fmt"

	"subfleet/internal/egress"
	"subfleet/message/expression"
	"subfleet/message/prepare"
)

// OpenSteps returns what the subscriber does with a message before its handler
// sees it. The caller closes them.
func (p *Plan) OpenSteps(dial egress.Dial) (*prepare.Steps, error) {
	steps, err := p.Delivery.Steps()
	if err != nil {
		return nil, err
	}
	if steps.Decoder, err = p.Decoder.Open(dial); err != nil {
		return nil, fmt.Errorf("decoder: %w", err)
	}
	if steps.KeyDecoder, err = p.KeyDecoder.Open(dial); err != nil {
		steps.Close()
		return nil, fmt.Errorf("keyDecoder: %w", err)
	}
	return steps, nil
}

// Steps returns the steps that these settings describe, which have no decoders.
func (d *Delivery) Steps() (steps *prepare.Steps, err error) {
	steps = &prepare.Steps{MaxBytes: int(d.MaxMessageBytes)}
	if d.Filter != "" {
		if steps.Filter, err = expression.Compile(d.Filter, expression.Bool); err != nil {
			return nil, fmt.Errorf("delivery.filter: %w", err)
		}
	}
	if d.Key != "" && d.Ordering == OrderByKey {
		if steps.Key, err = expression.Compile(d.Key, expression.Key); err != nil {
			return nil, fmt.Errorf("delivery.key: %w", err)
		}
	}
	return steps, nil
}

// Since implements setting.Versioned.
func (d *Delivery) Since() int { return expression.Since(d.Filter, d.Key) }
