"""Judges: does the retrieved text support what an answer says?"""
