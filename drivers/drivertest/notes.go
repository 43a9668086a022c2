package drivertest

import (
	"context"
	"encoding/json"
	"maps"
	"sync"
)

// Notes is a drivers.Notes in memory. The zero value is empty.
type Notes struct {
	mu    sync.Mutex
	notes map[string][]byte
}

// Load implements drivers.Notes.
func (n *Notes) Load(_ context.Context, name string, into any) (bool, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.load(name, into)
}

// Save implements drivers.Notes.
func (n *Notes) Save(_ context.Context, name string, value any) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.save(name, value)
}

// Extend implements drivers.Notes.
func (n *Notes) Extend(_ context.Context, name string, entries map[string]string) (map[string]string, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	whole := map[string]string{}
	maps.Copy(whole, entries)
	if _, err := n.load(name, &whole); err != nil {
		return nil, err
	}
	return whole, n.save(name, whole)
}

// Erase implements drivers.Notes.
func (n *Notes) Erase(_ context.Context, name string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.notes, name)
	return nil
}

func (n *Notes) load(name string, into any) (bool, error) {
	text, found := n.notes[name]
	if !found {
		return false, nil
	}
	return true, json.Unmarshal(text, into)
}

func (n *Notes) save(name string, value any) (err error) {
	if n.notes == nil {
		n.notes = map[string][]byte{}
	}
	n.notes[name], err = json.Marshal(value)
	return err
}

// OtherFleet returns a worker that runs a subscriber of the same id in a fleet
// with a database of its own.
func (s *Scene) OtherFleet() *Worker {
	w := s.Worker()
	w.Subscription.Fleet.ID, w.Subscription.Notes = "other", new(Notes)
	return w
}
