"""Routes of monitors."""

from fastapi import APIRouter

router = APIRouter()
