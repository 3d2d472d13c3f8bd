package audit

import "slices"

// Floor is the connector's word, on its control topic, that a table's older rows are gone.
type Floor struct {
	Topic, Version, Cause string
	Ends                  []int64
}

// Floors returns the floors published so far.
func (r *Rig) Floors() []Floor {
	r.Helper()
	var floors []Floor
	for _, record := range r.Records("__walpost-control." + r.DB.Name) {
		var control struct{ Floor *Floor }
		if r.Unmarshal(record.Value, &control); control.Floor != nil {
			floors = append(floors, *control.Floor)
		}
	}
	return floors
}

// Voids reports whether e lies below the floor.
func (f Floor) Voids(e Event) bool { return slices.Compare(e.version(), version(f.Version)) < 0 }
