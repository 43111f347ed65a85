"""Builds small Moodle exports."""

import csv
import io

LOG_HEADER = (
    "Time,User full name,Affected user,Event context,Component,Event name,Description,"
    "Origin,IP address"
)
SPANISH_HEADER = (
    "Hora,Nombre completo del usuario,Usuario afectado,Contexto del evento,Componente,"
    "Nombre evento,Descripción,Origen,Dirección IP"
)
FORUM_VIEW = "Forum: News", "Forum", "Course module viewed", "viewed the 'forum' activity"
ESSAY_SUBMISSION = (
    "Assignment: Essay",
    "Assignment",
    "A submission has been submitted.",
    "has submitted",
)
COURSE_OPTIONS = {"course": "c1", "starts_on": "2024-09-16"}
GRADEBOOK = (
    "First name,Last name,ID number,Email address,Assignment: Essay (Real),Course total (Real)\n"
    "Student,One,s001,s001@example.org,70.00,65.00\nStudent,Two,s002,s002@example.org,-,20.00\n"
)


def build_row(user, user_id, time="17/09/24, 21:40:58", event=FORUM_VIEW, affected="-"):
    context, component, name, action = event
    description = f"The user with id '{user_id}' {action} with course module id '5'."
    return [time, user, affected, context, component, name, description, "web", "192.0.2.7"]


def build_log(*rows, header=LOG_HEADER):
    text = io.StringIO()
    csv.writer(text).writerows([header.split(","), *rows])
    return {"logs.csv": text.getvalue()}


FIRST_ROW, SECOND_ROW = build_row("Student One", 17), build_row("Student Two", 18)
TEACHER_ROW = build_row("The Teacher", 2)
