//go:build !linux

package static

import "errors"

var errNoNetlink = errors.New("the static provider programs routes on Linux only")

func (routing) list() ([]hop, error) { return nil, errNoNetlink }

func (routing) add(hop) error { return errNoNetlink }

func (routing) remove(hop) error { return errNoNetlink }
