package catalog

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/sourcegraph/conc"
	"github.com/sourcegraph/conc/iter"

	"subfleet/api/wire"
	"subfleet/db"
	"subfleet/internal/setting"
	"subfleet/spec"
)

// passOn has the subscribers of an edited configuration inherit from it. PostgreSQL
// writes each group while the next is checked, and a refusal rolls all of them back.
// The rows come in the order of their ids, so their claims are locked in that order too.
func (e *edit) passOn(ctx context.Context, rows []db.Subscriber) (problems setting.Problems, err error) {
	var writing conc.WaitGroup
	var failure error
	defer func() {
		if writing.Wait(); failure != nil {
			err = failure
		}
	}()
	for group := range slices.Chunk(rows, inheritingAtOnce) {
		dependents, err := parseRows(group, nil)
		if err != nil {
			return nil, err
		}
		if err := e.reinherit(dependents, &problems); err != nil || len(problems) >= spec.MaxProblems {
			return problems, err
		}
		// How a first started subscriber gets the edit depends on whether a second follows.
		if e.preview || len(problems) > 0 || e.rolling == 1 {
			continue
		}
		if writing.Wait(); failure != nil {
			return nil, failure
		}
		checked, err := e.takeWrites(ctx)
		if err != nil {
			return nil, err
		}
		writing.Go(func() { failure = checked.flush(ctx, e.q) })
	}
	return problems, nil
}

// inheritingAtOnce bounds the work that is done before the limits on size and problems are checked.
const inheritingAtOnce = 256

// reinherit deduces subscribers anew, on all cores, since a configuration of theirs changed.
func (e *edit) reinherit(dependents []stored, problems *setting.Problems) error {
	type outcome struct {
		deduced     *spec.Deduced
		replacement *replacement
		problems    setting.Problems
	}
	for group := range slices.Chunk(dependents, inheritingAtOnce) {
		outcomes := iter.Map(group, func(former *stored) (o outcome) {
			if o.deduced, o.problems = former.Accept(e.acceptOptions(former.row.Config, false)); o.deduced != nil {
				o.replacement = planReplacement(o.deduced, *former, false)
			}
			return o
		})
		for i, o := range outcomes {
			if problems.Nest("subscribers["+group[i].ID+"]", o.problems); len(*problems) >= spec.MaxProblems {
				return nil
			}
			if o.deduced != nil {
				e.configs[o.deduced.ID] = o.deduced.Config
			}
			if o.replacement == nil {
				continue
			}
			var document json.RawMessage
			if o.replacement.change.Action == wire.Update {
				document = o.deduced.JSON()
			}
			if err := e.replace(o.replacement, document); err != nil {
				return err
			}
		}
	}
	return nil
}
