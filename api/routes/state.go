package routes

import (
	"encoding/json"
	"fmt"

	"subfleet/api/auth"
	"subfleet/api/catalog"
	"subfleet/api/wire"
	"subfleet/internal/setting"
)

// documentFor hides from USER the parts of a state that can quote a payload.
func documentFor(caller auth.Caller, found catalog.Subscriber) (json.RawMessage, error) {
	if caller.Has(auth.Admin) {
		return found.Document, nil
	}
	var state wire.State
	if err := json.Unmarshal(found.State, &state); err != nil {
		return nil, fmt.Errorf("reading the state of subscriber %q: %w", found.ID, err)
	}
	// An error code marks a message as ours too, for workers that give no reason code.
	quotesHandler := state.ErrorMessage != "" && !state.ReasonCode.HasOwnErrorMessage() && state.ErrorCode == 0
	if !quotesHandler && len(state.Blocked) == 0 {
		return found.Document, nil
	}
	var fields map[string]json.RawMessage
	err := json.Unmarshal(found.Document, &fields)
	if err != nil {
		return nil, fmt.Errorf("reading subscriber %q: %w", found.ID, err)
	}
	if quotesHandler {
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
