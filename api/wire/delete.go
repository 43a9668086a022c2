package wire

// DeletePreview is what deleting a subscriber would discard. Without a purge that is nothing.
type DeletePreview struct {
	DeadLetters int64  `json:"deadLetters"`
	Parked      int64  `json:"parked" doc:"Its parked messages."`
	Queued      int64  `json:"queued" doc:"The messages that wait in its queues on the built-in bus."`
	Plan        string `json:"plan" doc:"A delete that is given this is refused if the subscriber has changed, or if any of the counts has risen."`
}
