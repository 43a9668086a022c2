package postgres

// Settings are those that the sql and table handlers both have.
type Settings struct {
	ExactlyOnce bool `json:"exactlyOnce" since:"2" doc:"Records each message's id in the same transaction, so that a repeat has no effect. It needs a broker with stable ids."`
	Round       bool `json:"round" since:"2" doc:"Stores a value rounded if it has more digits than its type holds. Left out, such a message is refused."`
}
