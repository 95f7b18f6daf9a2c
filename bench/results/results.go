// Package results keeps what the comparisons measured, and sums it up.
package results

//go:generate go test -run TestPage -update

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
)

// The contenders that ratios are made of.
const (
	Flyball = "flyball"
	// Tuned is the incumbent with its limits lifted, or the baseline where there is no incumbent.
	Tuned    = "tuned"
	Defaults = "defaults"
)

// Figures are one run's measures, by name.
type Figures map[string]float64

// Runs are a work's runs, by contender.
type Runs map[string][]Figures

// File holds the latest runs of each work.
type File map[string]Runs

// Load reads a file of results.
func Load(path string) (File, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var f File
	if err := json.Unmarshal(data, &f); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// Save writes the file.
func (f File) Save(path string) error {
	data, err := json.MarshalIndent(f, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}

// Spread is a median and the range around it.
type Spread struct{ Low, Median, High float64 }

// Spread sums up one measure of a contender. It reports false if no run has that measure.
func (r Runs) Spread(contender, measure string) (Spread, bool) {
	var values []float64
	for _, run := range r[contender] {
		if value, ok := run[measure]; ok {
			values = append(values, value)
		}
	}
	n := len(values)
	if n == 0 {
		return Spread{}, false
	}
	slices.Sort(values)
	return Spread{Low: values[0], Median: (values[(n-1)/2] + values[n/2]) / 2, High: values[n-1]}, true
}

// Over divides by another spread. The range sets the best run of each against the worst of the other.
func (s Spread) Over(other Spread) Spread {
	return Spread{Low: s.Low / other.High, Median: s.Median / other.Median, High: s.High / other.Low}
}

func (s Spread) String() string {
	low, median, high := rounded(s.Low), rounded(s.Median), rounded(s.High)
	if low == high {
		return median
	}
	return fmt.Sprintf("%s (%s–%s)", median, low, high)
}

func rounded(x float64) string {
	switch {
	case x >= 100:
		return fmt.Sprintf("%.0f", x)
	case x >= 3:
		return fmt.Sprintf("%.1f", x)
	case x >= 0.1:
		return fmt.Sprintf("%.2f", x)
	}
	return fmt.Sprintf("%.3f", x)
}
