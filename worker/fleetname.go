package worker

import (
	"context"
	"fmt"

	"subfleet/db"
	"subfleet/drivers"
)

// needFleet is the prefix of the need that the database adds to all the work of a named fleet.
const needFleet = "fleet:"

// acquireLease first learns which fleet the database belongs to. It does so for
// each lease, since the database may have been restored meanwhile.
func (w *Worker) acquireLease(ctx context.Context) (*db.Lease, error) {
	reading, cancel := context.WithTimeout(ctx, db.LeaseTerm)
	defer cancel()
	fleet, err := w.queries.GetFleet(reading)
	if err != nil {
		return nil, fmt.Errorf("reading the fleet's name: %w", err)
	}
	w.identity.Store(&drivers.Fleet{Name: fleet.Name, ID: fleet.ID})
	w.registration.Abilities, w.registration.Leaving = w.abilities(), w.Isolation != nil
	return db.AcquireLease(ctx, w.Database, &w.registration)
}

// fleetIdentity is empty before the first lease.
func (w *Worker) fleetIdentity() drivers.Fleet {
	if known := w.identity.Load(); known != nil {
		return *known
	}
	return drivers.Fleet{}
}
