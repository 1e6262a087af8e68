package main

import (
	"encoding/json"
	"strings"
)

// order is the body that every contender encodes and decodes.
type order struct {
	ID       int64    `json:"id"`
	Customer string   `json:"customer"`
	Total    float64  `json:"total"`
	Paid     bool     `json:"paid"`
	Items    []string `json:"items"`
	Note     string   `json:"note"`
}

// orderOf returns an order whose JSON is size bytes long.
func orderOf(size int) *order {
	o := &order{ID: 1234567, Customer: "customer@example.com", Total: 99.95, Paid: true, Items: []string{"sku-1001", "sku-1002"}}
	o.Note = strings.Repeat("x", size-len(o.encode()))
	return o
}

func (o *order) encode() []byte {
	body, err := json.Marshal(o)
	if err != nil {
		panic(err)
	}
	return body
}

func decode(body []byte) *order {
	o := &order{}
	if err := json.Unmarshal(body, o); err != nil {
		panic(err)
	}
	return o
}
