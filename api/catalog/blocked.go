package catalog

import (
	"bytes"
	"encoding/json"

	"subfleet/api/wire"
)

// withoutBlameless empties a state's list of blocked messages while the handler fails
// every message. None of them is to blame then, and skipping them mends nothing.
func withoutBlameless(state json.RawMessage) (json.RawMessage, error) {
	// This spares a long list the parsing of every state.
	if !bytes.Contains(state, []byte(wire.ReasonHandlerFails)) {
		return state, nil
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(state, &fields); err != nil || !bytes.Equal(fields["reasonCode"], toJSON(wire.ReasonHandlerFails)) {
		return state, err
	}
	fields["blocked"] = json.RawMessage(`[]`)
	return json.Marshal(fields)
}
