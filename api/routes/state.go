package routes

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"subfleet/api/auth"
	"subfleet/api/catalog"
	"subfleet/api/wire"
	"subfleet/internal/setting"
)

// documentFor hides from USER the parts of a state that can quote a payload.
func documentFor(caller auth.Caller, found catalog.Subscriber) (json.RawMessage, error) {
	mayQuote := bytes.Contains(found.State, []byte(`"errorMessage"`)) || bytes.Contains(found.State, []byte(`"key"`))
	if caller.Has(auth.Admin) || !mayQuote {
		return found.Document, nil
	}
	var state wire.State
	var fields map[string]json.RawMessage
	err := errors.Join(json.Unmarshal(found.State, &state), json.Unmarshal(found.Document, &fields))
	if err != nil {
		return nil, fmt.Errorf("reading the state of subscriber %q: %w", found.ID, err)
	}
	// A message with a code is the broker's or ours; one without is the handler's.
	if state.ErrorCode == 0 && state.ErrorMessage != "" {
		state.ErrorMessage = setting.Mask
	}
	for i := range state.Blocked {
		state.Blocked[i].Key, state.Blocked[i].LastAnswer = setting.Mask, setting.Mask
	}
	if fields["state"], err = json.Marshal(state); err != nil {
		return nil, fmt.Errorf("writing the state of subscriber %q: %w", found.ID, err)
	}
	return json.Marshal(fields)
}
