// A subfleet program: one JSON event a line in, one JSON answer a line out.
package main

import (
	"encoding/json"
	"log"
	"os"
)

type event struct {
	ID       string  `json:"id"`
	Type     string  `json:"type"`
	Body     string  `json:"body"`
	Messages []event `json:"messages"`
}

type answer struct {
	ID      string   `json:"id,omitempty"`
	Outcome string   `json:"outcome,omitempty"`
	Error   string   `json:"error,omitempty"`
	Results []answer `json:"results,omitempty"`
}

func handle(message event) answer {
	var order struct {
		ID json.RawMessage `json:"id"`
	}
	if err := json.Unmarshal([]byte(message.Body), &order); err != nil || order.ID == nil {
		return answer{Outcome: "reject", Error: "not an order"}
	}
	log.Printf("handled order %s", order.ID) // goes to the worker's log
	return answer{Outcome: "done"}
}

func main() {
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for in.More() {
		var next event
		if err := in.Decode(&next); err != nil {
			log.Fatal(err)
		}
		var reply answer
		switch {
		case next.Messages != nil: // a batch
			for _, message := range next.Messages {
				reply.Results = append(reply.Results, handle(message))
			}
		case next.Type == "message":
			reply = handle(next)
		default: // start, error or stop
			reply.Outcome = "done"
		}
		reply.ID = next.ID
		if err := out.Encode(reply); err != nil {
			log.Fatal(err)
		}
	}
}
