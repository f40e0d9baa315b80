// Package rest is the REST API: its routes and its OpenAPI document.
//
// Every route is registered by add, addList, addReader or addStream, which check the caller's access, wait
// for its tenant's turn, and bound the body before it is decoded. Each route needs a worst case in
// internal/bench/requests. Every resource in a reply passes an access.Redactor. A new host verb is one line in
// addHostVerbs. A new kind is one call of addCollection, which states its roles, and an entry in
// package access that says what a tenant may see of it.
//
// It calls the provisioner's exported methods, and decides nothing about the lifecycle.
package rest
