package health

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/flyball-io/flyball/internal/engine/metrics"
)

func TestAProblemOfSeveralRangesCountsOnce(t *testing.T) {
	var log strings.Builder
	entry := new(Board).Add("sharded", slog.New(slog.NewTextHandler(&log, nil)))
	first, second, forbidden := entry.Reporter(), entry.Reporter(), errors.New("forbidden")
	steps := []struct {
		name          string
		do            func()
		problems, log int
	}{
		{"one range fails", func() { first.Set("widgets", forbidden) }, 1, 1},
		{"the other fails alike", func() { second.Set("widgets", forbidden) }, 1, 1},
		{"and in another way", func() { second.Set("gadgets", forbidden) }, 2, 2},
		{"the first recovers", func() { first.Set("widgets", nil) }, 2, 2},
		{"the second recovers", func() { second.Set("widgets", nil) }, 1, 3},
		{"the second ends", second.Close, 0, 3},
	}
	for _, step := range steps {
		step.do()
		families, err := metrics.Registry.Gather()
		if err != nil {
			t.Fatal(err)
		}
		gauge := -1
		for _, family := range families {
			if family.GetName() == "flyball_degraded" {
				gauge = int(family.GetMetric()[0].GetGauge().GetValue())
			}
		}
		if listed, logged := len(entry.Report().Problems), strings.Count(log.String(), "\n"); gauge != step.problems || listed != step.problems || logged != step.log {
			t.Errorf("%s: %d counted, %d listed and %d lines logged; want %d problems and %d lines", step.name, gauge, listed, logged, step.problems, step.log)
		}
	}
}
