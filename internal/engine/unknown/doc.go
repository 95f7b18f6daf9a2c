// Package unknown keeps the fields that a newer API server sends and flyball's Go types lack.
//
// Protobuf gives such a field a number and no name, which is of no use in a patch or a ControllerRevision. So Scan only
// notices it, and marks the object as missing something. Package wire then asks for that kind in JSON.
//
// From JSON, Keep puts what the Go type has no place for into a note, and Marshal puts it back. The note lies in
// metadata.selfLink, which API servers no longer fill, so it follows every copy of the struct. Each template has metadata
// and so a note of its own: two templates are equal only if their unknown fields are, and Inherit hands the note to an
// object that is made from the template.
//
// Nothing here asks for the server's version. What counts is the answer at hand, whichever server of a control plane gave it.
package unknown
