// Package controllers is `flyball controllers`, which lists the catalog.
package controllers

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flyball-io/flyball/internal/cli/output"
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/manager"
)

// controllerEntry is a controller as `flyball controllers` shows it.
type controllerEntry struct {
	Name      string         `json:"name"`
	Family    loop.Family    `json:"family"`
	Aliases   []string       `json:"aliases"`
	Summary   string         `json:"summary"`
	Partition loop.Partition `json:"partition"`
	OptIn     bool           `json:"optIn"`
	// Reads and Writes name resources as kubectl does; "*" stands for discovered kinds.
	Reads  []string `json:"reads"`
	Writes []string `json:"writes"`
}

// Command returns `flyball controllers`.
func Command() *cobra.Command {
	var format output.Flag
	cmd := &cobra.Command{
		Use:   "controllers [NAME|FAMILY]...",
		Short: "List the controllers, with what each reads and writes",
		Long: `List the controllers. Under READS and WRITES, * stands for kinds that are found by discovery.
PARTITION says how a controller's work can be divided between processes.`,
		RunE: func(cmd *cobra.Command, terms []string) (err error) {
			catalog := manager.Catalog(new(config.Config))
			if len(terms) > 0 {
				catalog, err = manager.Select(catalog, terms)
				if err != nil {
					return err
				}
			}
			entries := []controllerEntry{}
			for _, c := range catalog {
				entries = append(entries, entryFor(c))
			}
			if format.String() == "name" {
				return output.Print(cmd.OutOrStdout(), format, entries, controllerNames)
			}
			return output.Print(cmd.OutOrStdout(), format, entries, controllerTable)
		},
	}
	format.Add(cmd, "table", "name", "json")
	return cmd
}

func entryFor(c loop.Controller) controllerEntry {
	rights := slices.Concat(c.WatchRights(), c.WriteRights())
	for _, d := range c.Discovered {
		r := rbac.Right{Resource: "*", Verbs: d.Verbs}
		if d.Subresource != "" {
			r = r.Sub(d.Subresource)
		}
		rights = append(rights, r)
	}
	reads, writes := sets.New[string](), sets.New[string]()
	for _, r := range rbac.Split(rights) {
		if slices.Contains([]string{rbac.Get, rbac.List, rbac.Watch}, r.Verbs[0]) {
			reads.Insert(r.Target())
		} else {
			writes.Insert(r.Target())
		}
	}
	return controllerEntry{
		Name: c.Name, Family: c.Family, Aliases: append([]string{}, c.Aliases...), Summary: c.Summary, Partition: c.Partition, OptIn: c.OptIn,
		Reads: sets.List(reads), Writes: sets.List(writes),
	}
}

func controllerNames(p *output.Page, entries []controllerEntry) {
	for _, e := range entries {
		p.Line("%s", e.Name)
	}
}

// controllerTable gives each resource a line, since side by side they would not fit a terminal.
func controllerTable(p *output.Page, entries []controllerEntry) {
	var rows [][]string
	for _, e := range entries {
		if e.OptIn {
			e.Name += " (opt-in)"
		}
		rows = append(rows, output.Stack([]string{e.Name}, []string{string(e.Family)}, e.Aliases, []string{string(e.Partition)}, e.Reads, e.Writes)...)
	}
	p.Table(strings.Fields("NAME FAMILY ALIASES PARTITION READS WRITES"), rows)
}
