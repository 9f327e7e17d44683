id: general
name: General
default: true
